"""What `snapcache wasm` does when its own cache gives no hit."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from snapcache.cli.messages import say
from snapcache.engine.wasm.replay import replay_if_recorded
from snapcache.engine.wasm.run import run_after_miss, run_uncached
from snapcache.engine.wasm.task import WasmOutcome, WasmTask, keys_to_try
from snapcache.reasons import Reason
from snapcache.records.key import Key
from snapcache.records.lookup import Miss
from snapcache.records.outcome import MISS
from snapcache.settings.context import Context
from snapcache.tracing.nesting import is_observed

if TYPE_CHECKING:
    from snapcache.plans.memory import Plan

_PATIENT_SECONDS = 2.0


def fetch_or_run(
    context: Context, task: WasmTask, plan: Plan, missed: tuple[Key | None, Miss] | None
) -> WasmOutcome:
    """`missed` is None if the task's options rule out a hit."""
    notice = None if plan["quiet"] else _CompilingNotice(task)
    if task.options.no_cache or is_observed():
        reason = Reason.NO_CACHE if task.options.no_cache else Reason.NESTED
        return run_uncached(task, reason, on_compile=notice)
    key, miss = missed or (None, Miss())
    if not plan["remote"] or miss.unusable:
        return run_after_miss(task, key, miss, notice)
    from snapcache.team.link import TeamLink

    team, rooted = TeamLink(context, plan["remote"]), task.at_root()
    is_fetched = missed and any(team.fetch(rooted, each) for each in keys_to_try(task))
    found = replay_if_recorded(task) if is_fetched else (key, miss)
    outcome = found if isinstance(found, WasmOutcome) else run_after_miss(task, *found, notice)
    if outcome.kind == MISS:
        team.upload(rooted, outcome.record_name)
    outcome.warning = outcome.warning or team.warning
    return outcome


class _CompilingNotice:
    """Shows that a big module is being compiled: a spinner on a terminal, else one line."""

    def __init__(self, task: WasmTask) -> None:
        self._task = task
        self._label = f"compiling {os.fsdecode(task.name)}, which is done only once"
        self._shown = ExitStack()
        self._advance: Callable[[int], None] | None = None
        self._line_due: float | None = None

    def __call__(self, is_compiling: bool) -> None:
        if not is_compiling:
            self._shown.close()
        elif self._advance is None:
            from snapcache.cli.display import progress

            self._advance = self._shown.enter_context(progress(self._label))
            self._advance(os.path.getsize(self._task.module))
            self._line_due = None if os.isatty(2) else time.monotonic() + _PATIENT_SECONDS
        elif self._line_due is not None and time.monotonic() > self._line_due:
            self._line_due = None
            say(self._label)
        else:
            self._advance(0)
