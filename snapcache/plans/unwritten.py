"""Looks after what earlier commands could not write back. It loads little if there is none."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.events import Events
    from snapcache.records.task import Task


def review_unwritten(task: Task, events: Events) -> None:
    try:
        names = os.listdir(task.places.named_forks)
    except OSError:
        return
    if any(name.startswith(b"unwritten-") for name in names):
        from snapcache.forks.named.unwritten import remove_or_mention

        remove_or_mention(task.places, task.workspace, events.warn)
