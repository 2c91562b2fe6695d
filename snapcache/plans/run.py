"""Carries out `snapcache run` once its options are known. A hit loads only what is named here."""

from __future__ import annotations

import os

from snapcache.cli.reporting import check_report_path, conclude
from snapcache.engine.caching import replay_if_recorded, run_after_miss
from snapcache.engine.command.key import key_of
from snapcache.records.lookup import Miss
from snapcache.records.outcome import HIT, MISS
from snapcache.records.task import Options
from snapcache.tracing.nesting import is_observed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.plans.memory import Plan
    from snapcache.records.key import Key
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task
    from snapcache.settings.context import Context


def play(context: Context, plan: Plan) -> int:
    task = context.task(plan["argv"], Options(**plan["options"]), plan["folder"])
    check_report_path(plan["report"])
    if is_observed() or task.options.no_cache:
        outcome = _run_plainly(task)
    else:
        key = key_of(task)
        warning = _verify_some(context, task, key, plan["verify_rate"])
        outcome = run_cached(context, task, key, plan["remote"])
        outcome.warning = warning or outcome.warning
    status = conclude(context, task, outcome, quiet=plan["quiet"], report=plan["report"])
    if (outcome.kind != HIT or outcome.is_from_team) and not is_observed():
        from snapcache.upkeep.automatic import after_storing

        after_storing(context, plan["limits"])
    return status


def run_cached(context: Context, task: Task, key: Key, remote: Any) -> Outcome:
    """Replay from our own store, else from the team's, else run and record."""
    result = replay_if_recorded(task, key)
    if not isinstance(result, Miss):
        return result
    if not remote or result.unusable:
        return run_after_miss(task, key, result)
    from snapcache.team.link import TeamLink

    team = TeamLink(context, remote)
    if not task.options.refresh and team.fetch(task, key):
        result = replay_if_recorded(task, key)
    outcome = run_after_miss(task, key, result) if isinstance(result, Miss) else result
    outcome.is_from_team = outcome.kind == HIT
    if outcome.kind == MISS:
        team.upload(task, outcome.record_name)
    outcome.warning = outcome.warning or team.warning
    return outcome


def _verify_some(context: Context, task: Task, key: Key, share: float) -> str:
    """For that share of runs, compare a replay with a real run first. Returns any warning."""
    if not share or task.options.refresh or int.from_bytes(os.urandom(4)) >= share * 2**32:
        return ""
    from snapcache.verify.sampling import check_before_replay

    return check_before_replay(context, task, key)


def _run_plainly(task: Task) -> Outcome:
    from snapcache.engine.command.recording import run_uncached
    from snapcache.reasons import Reason

    if task.options.no_cache:
        return run_uncached(task, Reason.NO_CACHE)
    # The outer tracer could not follow a mount.
    task.options.backend = task.options.backend if task.options.ephemeral else "native"
    return run_uncached(task, Reason.NESTED)
