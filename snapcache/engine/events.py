"""What a task tells its caller while it is under way."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager


class Events:
    """A caller overrides what it wants to show."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def notice(self, text: str) -> None:
        """Something that takes a while has begun."""

    def warn(self, text: str) -> None:
        """The result differs from what the plain commands would give, or the cache has a fault."""
        if text not in self.warnings:
            self.warnings.append(text)
            self.notice(f"warning: {text}")

    def progress(self, label: str) -> AbstractContextManager[Callable[[int], None]]:
        """Gives a function to call with each number of bytes that is done."""
        from contextlib import nullcontext

        return nullcontext(lambda size: None)
