"""From the words to the exit. It tries a replay before anything heavy is imported."""

from __future__ import annotations

import gc
import sys

from snapcache.plans.invocation import live

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.settings.context import Context


def main() -> None:
    live(sys.argv[1:], _dispatch, _fail)


def _dispatch(context: Context) -> int:
    from snapcache.cli.console import carry_out_aloud
    from snapcache.plans.memory import recall

    if plan := recall(context):
        return carry_out_aloud(context, plan)
    gc.enable()
    from snapcache.cli.main import run_command_line

    return run_command_line(context)


def _fail(message: str) -> None:
    from snapcache.cli.messages import say

    say(f"error: {message}")
