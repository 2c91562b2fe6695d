"""How a fork is to be made, and whom it tells what."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from contextlib import AbstractContextManager
    from typing import Any

    from snapcache.records.key import Key
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task


class Recipe:
    # Shell lines, and the folder that they run in.
    setup: Sequence[bytes] = ()
    setup_folder: bytes = b""
    # The lines are from the settings, so a named fork that exists need not have them.
    is_default_setup: bool = False
    # A named snapshot that takes the place of the workspace's content.
    snapshot: str = ""
    name: str = ""
    # Empty: overlay, or copy where there is none.
    backend: str = ""
    on_disk: bool = False
    untraced: bool = False
    write_back: bool = False
    cache: bool = False
    materialize: bool = False

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)


class Events:
    """A caller overrides what it needs. No store is open during the last three."""

    def notice(self, text: str) -> None:
        """Something that takes a while has begun."""

    def warn(self, text: str) -> None:
        """The fork differs from what the plain commands would give."""

    def progress(self, label: str) -> AbstractContextManager[Callable[[int], None]]:
        from contextlib import nullcontext

        return nullcontext(lambda size: None)

    def fetch(self, task: Task, key: Key) -> bool:
        """A step has missed. Returns whether a record for it has now been put into the store."""
        return False

    def stored(self, task: Task, outcome: Outcome) -> None:
        """The record of a step, or of a cached command, has been stored."""

    def run_cached(self, task: Task) -> Outcome:
        """Replay or record the command of `Recipe.cache`. It may be called in a child process."""
        from snapcache.engine.caching import replay_if_recorded, run_after_miss
        from snapcache.engine.command.key import key_of
        from snapcache.records.lookup import Miss

        result = replay_if_recorded(task, key := key_of(task))
        return run_after_miss(task, key, result) if isinstance(result, Miss) else result
