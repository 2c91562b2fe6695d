"""Finds out whether a task would hit, and if not, why. It runs nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from snapcache.engine.command.kind import CommandKind
from snapcache.engine.events import Events
from snapcache.engine.history import runs_in
from snapcache.engine.journal import MOST_WORDS, is_run_of, recent_runs
from snapcache.engine.subtask_history import subtask_fields, subtasks_of
from snapcache.engine.wasm.kind import WasmKind
from snapcache.engine.wasm.task import WasmTask
from snapcache.errors import UsageError
from snapcache.places import Places
from snapcache.plans.plan import RUN
from snapcache.plans.planning.common import Flags, new_plan
from snapcache.plans.planning.run import plan_for
from snapcache.reasons import Reason
from snapcache.records.diagnosis import Diagnosis, diagnose, with_outputs_as_recorded
from snapcache.records.disk import Disk
from snapcache.records.storage import record_id
from snapcache.records.task import Options, Task
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings

_NOTHING_KNOWN = {
    **dict.fromkeys(("command", "would_hit", "reason", "reason_code", "record", "remote")),
    "differences": (),
}


def explain(context: Context, words: Sequence[str], flags: Flags, events: Events) -> dict[str, Any]:
    """The fields of `why --json`. With no words, it is about this workspace's last run."""
    if words:
        plan = plan_for(context, words, flags)
        task = plan.task(context)
        if task.options.no_cache:
            return _answer(task, Diagnosis(Reason.NO_CACHE, "", b"", []))
        return _explain_task(context, task, plan.remote, events)
    last = _last_run(context)
    if last["verb"] != RUN or len(last["argv"]) >= MOST_WORDS:
        # The journal holds too little to make its task again.
        return {
            **_NOTHING_KNOWN,
            "command": last["argv"],
            "last_run": _summary_of(context.places, last),
        }
    folder = os.path.normpath(os.path.join(context.workspace, last["folder"]))
    task = context.task(last["argv"], Options.from_stored(last["options"]), folder)
    return _explain_task(context, task, new_plan(RUN, Settings(context), {}).remote, events)


def explain_setup(context: Context, flags: Flags) -> dict[str, Any]:
    """About the first step that would run, or else the last."""
    from snapcache.forks.recipe import Recipe
    from snapcache.forks.setup.diagnosis import diagnose_setup
    from snapcache.plans.planning.fork import plan_fork

    plan = plan_fork(
        context, (), {**flags, "chosen_backend": flags["backend"] == "copy" and "copy"}
    )
    return _answer(*diagnose_setup(plan.task(context), Recipe.from_stored(plan.recipe)))


def _last_run(context: Context) -> dict[str, Any]:
    if run := next(runs_in(context.places, context.workspace), None):
        return run
    raise UsageError("nothing has run in this workspace yet; try `snapcache why -- CMD`")


def _explain_task(
    context: Context, task: Task, remote: Mapping[str, Any], events: Events
) -> dict[str, Any]:
    kind = WasmKind(task) if isinstance(task, WasmTask) else CommandKind(task)
    key = kind.key  # before the store is open, whose descriptor would count as an inherited one
    with context.places.open_cache() as store:
        if isinstance(kind, CommandKind):
            kind = CommandKind(task, with_outputs_as_recorded(store, key))
        disk = Disk(kind.task.workspace, store.stat_cache)
        found = kind.look_up(store, disk)
        diagnosis = diagnose(store, task, kind.key, disk, found)
    answer = _answer(task, diagnosis)
    if remote and not answer["would_hit"]:
        from snapcache.team.link import TeamLink

        team = TeamLink(context, remote)
        if finding := team.explain(kind.task, kind.key):
            answer["remote"] = finding._asdict()
        elif team.warning:
            events.warn(team.warning)
    return answer


def _answer(task: Task, diagnosis: Diagnosis) -> dict[str, Any]:
    reason = diagnosis.reason
    last = next((run for run in recent_runs(task.places) if is_run_of(run, task)), None)
    return {
        **_NOTHING_KNOWN,
        "command": task.argv,
        "would_hit": reason is None,
        "reason": reason and reason.sentence(diagnosis.detail),
        "reason_code": reason and reason.code,
        "record": record_id(diagnosis.record_name) or None,
        "differences": [difference._asdict() for difference in diagnosis.differences],
        "last_run": last and _summary_of(task.places, last),
    }


def _summary_of(places: Places, run: dict[str, Any]) -> dict[str, Any]:
    with places.open_cache() as store:
        subtasks = subtasks_of(store, run)
    return {
        **({"subtasks": list(map(subtask_fields, subtasks))} if subtasks else {}),
        "outcome": run["outcome"],
        "reason": run["sentence"] or None,
        "reason_code": run["reason"] or None,
    }
