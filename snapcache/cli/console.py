"""Tells the user how the work goes."""

from __future__ import annotations

import os

from snapcache.cli.messages import say
from snapcache.engine.events import Events
from snapcache.plans.dispatch import carry_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from snapcache.plans.plan import Plan
    from snapcache.plans.result import Result
    from snapcache.settings.context import Context


def carry_out_aloud(context: Context, plan: Plan) -> int:
    """Returns the exit status."""
    events = SpokenEvents(quiet=plan.quiet)
    return carry_out(context, plan, events, events.conclude)


class SpokenEvents(Events):
    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__()
        self.quiet = quiet

    def notice(self, text: str) -> None:
        if not self.quiet:
            say(text)

    def progress(self, label: str) -> AbstractContextManager[Callable[[int], None]]:
        if self.quiet or not os.isatty(2):
            return super().progress(label)
        from snapcache.cli.display import progress

        return progress(label)

    def conclude(self, result: Result) -> None:
        if result.outcome.error:
            say(f"error: {result.outcome.error}")
            return
        for warning in result.warnings:
            self.warn(warning)
        if summary := result.summary():
            self.notice(summary)
