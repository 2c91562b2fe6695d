"""`snapcache why`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from snapcache.cli import options
from snapcache.cli.display import command_line, print_json, print_line
from snapcache.cli.messages import say
from snapcache.engine.command.kind import CommandKind
from snapcache.engine.history import runs_in
from snapcache.engine.journal import MOST_WORDS, is_run_of, recent_runs
from snapcache.engine.wasm.kind import WasmKind
from snapcache.engine.wasm.task import WasmTask
from snapcache.errors import UsageError
from snapcache.plans.plan import RUN
from snapcache.plans.planning.common import new_plan
from snapcache.plans.planning.run import plan_for
from snapcache.records.diagnosis import Diagnosis, diagnose, with_outputs_as_recorded
from snapcache.records.disk import Disk
from snapcache.records.outcome import HIT, MISS, UNCACHED
from snapcache.records.storage import record_id
from snapcache.records.task import Options, Task
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings

_DIFFERENCES_SHOWN = 20
_PAST = {HIT: "hit", MISS: "missed", UNCACHED: "was not stored"}
_NOTHING_KNOWN = {
    **dict.fromkeys(("command", "would_hit", "reason", "reason_code", "record", "remote")),
    "differences": (),
}


@click.command("why", cls=options.TakesCommand)
@options.task_options
@options.json_option
@options.optional_command_argument
@click.pass_obj
def command(context: Context, /, words: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Say whether a command would hit, and if not, why. It runs nothing.

    Give it the options that you give `run`. With no command it explains this workspace's last run.

    \b
    Examples:
      snapcache why
      snapcache why -- npm run build
    """
    if words:
        plan = plan_for(context, words, flags)
        answer = _explain(context, plan.task(context), plan.remote)
    elif (last := _last_run(context))["verb"] == "run" and len(last["argv"]) < MOST_WORDS:
        folder = os.path.normpath(os.path.join(context.workspace, last["folder"]))
        task = context.task(last["argv"], Options.from_stored(last["options"]), folder)
        answer = _explain(context, task, new_plan(RUN, Settings(context), {}).remote)
    else:
        answer = {**_NOTHING_KNOWN, "command": last["argv"], "last_run": _summary_of(last)}
    if as_json:
        print_json(answer)
    else:
        _print(answer)


def _last_run(context: Context) -> dict[str, Any]:
    if run := next(runs_in(context.places, context.workspace), None):
        return run
    raise UsageError("nothing has run in this workspace yet; try `snapcache why -- CMD`")


def _explain(context: Context, task: Task, remote: Mapping[str, Any]) -> dict[str, Any]:
    kind = WasmKind(task) if isinstance(task, WasmTask) else CommandKind(task)
    key = kind.key  # before the store is open, whose descriptor would count as an inherited one
    with context.places.open_cache() as store:
        if isinstance(kind, CommandKind):
            kind = CommandKind(task, with_outputs_as_recorded(store, key))
        disk = Disk(kind.task.workspace, store.stat_cache)
        found = kind.look_up(store, disk)
        answer = _answer(task, diagnose(store, task, kind.key, disk, found))
    if remote and not answer["would_hit"]:
        from snapcache.team.link import TeamLink

        team = TeamLink(context, remote)
        if finding := team.explain(kind.task, kind.key):
            answer["remote"] = finding._asdict()
        elif team.warning:
            say(f"warning: {team.warning}")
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
        "last_run": last and _summary_of(last),
    }


def _summary_of(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "outcome": run["outcome"],
        "reason": run["sentence"] or None,
        "reason_code": run["reason"] or None,
    }


def _print(answer: dict[str, Any]) -> None:
    print_line(command_line(answer["command"]))
    differences, last, remote = answer["differences"], answer["last_run"], answer["remote"]
    if answer["would_hit"]:
        print_line(f"would hit: record {answer['record']} matches")
    elif differences:
        print_line(f"would miss; against the nearest record, {answer['record']}:")
        _print_some([difference["sentence"] for difference in differences])
    elif answer["reason"]:
        print_line(f"would miss: {answer['reason']}")
    if remote:
        print_line(f"the team cache: {remote['sentence']}")
        _print_some(remote["differences"])
    if last:
        because = f": {last['reason']}" if last["reason"] else ""
        print_line(f"its last run {_PAST[last['outcome']]}{because}")


def _print_some(sentences: Sequence[str]) -> None:
    for sentence in sentences[:_DIFFERENCES_SHOWN]:
        print_line(f"  {sentence}")
    if len(sentences) > _DIFFERENCES_SHOWN:
        print_line(f"  and {len(sentences) - _DIFFERENCES_SHOWN} more; --json lists them")
