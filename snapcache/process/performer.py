"""What the tracers of a command ask of the engine about its subtasks."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from typing import Any


class Performer:
    """An entry is a tuple of plain values, which only the engine reads."""

    def is_launcher(self, argv: Sequence[bytes]) -> bool:
        """Whether the program only finds another and becomes it."""
        raise NotImplementedError

    def is_subtask(self, argv: Sequence[bytes], is_declared: bool) -> bool:
        raise NotImplementedError

    def prepare(self) -> Collection[int]:
        """Called once, before the first worker is forked. Gives the descriptors that one needs."""
        raise NotImplementedError

    def get_ready(self) -> None:
        """Called at the same time in snapcache's own process, which is idle."""

    def perform(self, subtask: Any) -> tuple[Any, float]:
        """Runs or replays a Subtask, in a worker.

        Gives its entry or None, and its CPU seconds if it now has a record.
        """
        raise NotImplementedError

    def withdraw(self, entry: Any, path: bytes) -> Any:
        """Another process wrote this file too, so the record must go. Gives the new entry."""
        raise NotImplementedError
