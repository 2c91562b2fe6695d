"""Carries out `snapcache wasm` once its options are known. A hit loads only what is named here."""

from __future__ import annotations

import os

from snapcache.cli.reporting import check_report_path, conclude
from snapcache.engine.wasm.replay import replay_if_recorded
from snapcache.engine.wasm.task import WasmOutcome, WasmTask
from snapcache.errors import UsageError
from snapcache.records.task import Options
from snapcache.tracing.nesting import is_observed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.plans.memory import Plan
    from snapcache.settings.context import Context

_ERROR_FIELDS = ("budget", "seconds", "limit", "module", "name")


def play(context: Context, plan: Plan) -> int:
    task = task_of(context, plan)
    check_report_path(plan["report"])
    may_hit = not (task.options.no_cache or task.options.refresh or is_observed())
    found = replay_if_recorded(task) if may_hit else None
    if isinstance(found, WasmOutcome):
        outcome = found
    else:
        from snapcache.plans.wasm_miss import fetch_or_run

        outcome = fetch_or_run(context, task, plan, found)
    failure = outcome.failure
    fields = {
        "fuel_used": outcome.fuel_used,
        "peak_memory": outcome.peak_memory,
        "error": failure and failure.kind,
        "error_details": failure and {k: v for k, v in vars(failure).items() if k in _ERROR_FIELDS},
    }
    status = conclude(
        context, task, outcome, quiet=plan["quiet"], report=plan["report"], more_fields=fields
    )
    # A hit from the team cache has filled ours too.
    if outcome is not found and not is_observed():
        from snapcache.upkeep.automatic import after_storing

        after_storing(context, plan["cache_limits"])
    return status


def task_of(context: Context, plan: Plan) -> WasmTask:
    return WasmTask(
        plan["module"],
        plan["arguments"],
        Options(**plan["options"]),
        invoke=plan["invoke"],
        inputs=plan["inputs"],
        outputs=plan["outputs"],
        variables=_variables(context, plan),
        limits=plan["limits"],
        seed=plan["seed"],
        allow_log=plan["allow_log"],
        workspace=context.workspace,
        places=context.places,
    )


def _variables(context: Context, plan: Plan) -> dict[bytes, bytes]:
    variables = {}
    for entry in plan["variables"]:
        text = entry if isinstance(entry, str) else context.words[entry[0]][entry[1] :]
        name, equals, value = os.fsencode(text).partition(b"=")
        if not name:
            raise UsageError("--env needs a name, as in --env MODE=fast")
        if equals or name in context.environment:
            variables[name] = value if equals else context.environment[name]
    return variables
