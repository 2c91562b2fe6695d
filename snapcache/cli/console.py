"""Tells the user and the report file how a plan goes."""

from __future__ import annotations

import os

from snapcache.cli.messages import say
from snapcache.engine.events import Events
from snapcache.errors import UsageError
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
    check_report_path(plan.report)
    console = _Console(plan)
    return carry_out(context, plan, console, console.conclude)


def check_report_path(path: str | None, flag: str = "--report") -> None:
    """Refuse before the command runs, not after."""
    if path is None:
        return
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.access(place, os.W_OK):
        raise UsageError(f"{flag} {path} can't be written; name a file in a writable folder")


class _Console(Events):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def notice(self, text: str) -> None:
        if not self._plan.quiet:
            say(text)

    def progress(self, label: str) -> AbstractContextManager[Callable[[int], None]]:
        if self._plan.quiet or not os.isatty(2):
            return super().progress(label)
        from snapcache.cli.display import progress

        return progress(label)

    def conclude(self, result: Result) -> None:
        if result.outcome.error:
            say(f"error: {result.outcome.error}")
        else:
            for warning in result.warnings:
                self.warn(warning)
            if summary := result.summary():
                self.notice(summary)
        if self._plan.report is not None:
            import json

            with open(self._plan.report, "w", encoding="utf-8") as file:
                file.write(json.dumps(result.fields(), indent=2) + "\n")
