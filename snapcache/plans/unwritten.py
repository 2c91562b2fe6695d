"""Looks after what earlier commands could not write back. It loads little if there is none."""

from __future__ import annotations

import os

from snapcache.writing.journal import has_journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.events import Events
    from snapcache.records.task import Task


def before_writing(task: Task, events: Events) -> None:
    """Leaves no half of an earlier write for the command to see."""
    if has_journal(task.places, task.workspace):
        from snapcache.writing.transaction import settle_cut_write

        settle_cut_write(task.places, task.workspace, events.warn)
    if _has_any(task):
        from snapcache.forks.named.unwritten import finish_begun

        finish_begun(task.places, task.workspace, events.warn)


def after_writing_back(task: Task, events: Events) -> None:
    if _has_any(task):
        from snapcache.forks.named.unwritten import remove_or_mention

        remove_or_mention(task.places, task.workspace, events.warn)


def _has_any(task: Task) -> bool:
    try:
        return any(name.startswith(b"unwritten-") for name in os.listdir(task.places.named_forks))
    except OSError:
        return False
