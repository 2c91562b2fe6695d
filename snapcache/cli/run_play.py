"""Carries out `snapcache run` once its options are known. A hit loads only what is named here."""

from __future__ import annotations

from snapcache.cli.reporting import check_report_path, conclude
from snapcache.tasks.caching import replay_if_recorded, run_after_miss
from snapcache.tasks.key import key_of
from snapcache.tasks.lookup import Miss
from snapcache.tasks.task import Options
from snapcache.tracing.nesting import is_observed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.cli.context import Context
    from snapcache.cli.shortcuts import Plan
    from snapcache.tasks.outcome import Outcome
    from snapcache.tasks.task import Task


def play(context: Context, plan: Plan) -> int:
    task = context.task(plan["argv"], Options(**plan["options"]), plan["folder"])
    check_report_path(plan["report"])
    if is_observed() or task.options.no_cache:
        outcome = _run_plainly(task)
    else:
        outcome = _run_cached(context, task, plan)
    return conclude(context, task, outcome, quiet=plan["quiet"], report=plan["report"])


def _run_cached(context: Context, task: Task, plan: Plan) -> Outcome:
    key = key_of(task)
    result = replay_if_recorded(task, key)
    if isinstance(result, Miss):
        return run_after_miss(task, key, result)
    return result


def _run_plainly(task: Task) -> Outcome:
    from snapcache.reasons import Reason
    from snapcache.tasks.recording import run_uncached

    if task.options.no_cache:
        return run_uncached(task, Reason.NO_CACHE)
    # The outer tracer could not follow a mount.
    task.options.backend = task.options.backend if task.options.ephemeral else "native"
    return run_uncached(task, Reason.NESTED)
