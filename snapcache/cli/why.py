"""`snapcache why`."""

from __future__ import annotations

import os
from typing import Any

import click

from snapcache.cli import options
from snapcache.cli.context import Context
from snapcache.cli.display import command_line, print_json, print_line
from snapcache.cli.settings import Settings
from snapcache.errors import UsageError
from snapcache.tasks.diagnosis import Diagnosis, diagnose, with_outputs_as_recorded
from snapcache.tasks.journal import is_run_of, recent_runs
from snapcache.tasks.key import Key, key_of
from snapcache.tasks.outcome import UNCACHED
from snapcache.tasks.shelf import record_id
from snapcache.tasks.task import Options, Task

_DIFFERENCES_SHOWN = 20


@click.command("why", cls=options.TakesCommand)
@options.task_options
@options.json_option
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[[--] CMD...]")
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
        task, settings = options.resolve_task(context, words, flags)
    else:
        task, settings = _last_task(context), Settings(context)
    last = next((run for run in recent_runs(context.places) if is_run_of(run, task)), None)
    key = key_of(task)
    with context.places.open_cache() as store:
        key = with_outputs_as_recorded(store, key)
        diagnosis = diagnose(store, task, key)
    answer = _answer(task, key, diagnosis, last)
    if as_json:
        print_json(answer)
    else:
        _print(answer)


def _last_task(context: Context) -> Task:
    for run in recent_runs(context.places):
        if run["workspace"] == context.workspace:
            folder = os.path.normpath(os.path.join(context.workspace, run["folder"]))
            return context.task(run["argv"], Options(**run["options"]), folder)
    raise UsageError("nothing has run in this workspace yet; try `snapcache why -- CMD`")


def _answer(
    task: Task, key: Key, diagnosis: Diagnosis, last: dict[str, Any] | None
) -> dict[str, Any]:
    reason = diagnosis.reason
    return {
        "command": task.argv,
        "would_hit": reason is None,
        "reason": reason and reason.sentence(diagnosis.detail),
        "reason_code": reason and reason.code,
        "record": record_id(diagnosis.record_name) or None,
        "differences": [difference._asdict() for difference in diagnosis.differences],
        "last_run": last
        and {
            "outcome": last["outcome"],
            "reason": last["sentence"] or None,
            "reason_code": last["reason"] or None,
        },
    }


def _print(answer: dict[str, Any]) -> None:
    print_line(command_line(answer["command"]))
    differences, last = answer["differences"], answer["last_run"]
    if answer["would_hit"]:
        print_line(f"would hit: record {answer['record']} matches")
    elif differences:
        print_line(f"would miss; against the nearest record, {answer['record']}:")
        for difference in differences[:_DIFFERENCES_SHOWN]:
            print_line(f"  {difference['sentence']}")
        if len(differences) > _DIFFERENCES_SHOWN:
            print_line(f"  and {len(differences) - _DIFFERENCES_SHOWN} more; --json lists all")
    else:
        print_line(f"would miss: {answer['reason']}")
    if last and last["reason"]:
        verb = "was not stored" if last["outcome"] == UNCACHED else "missed"
        print_line(f"its last run {verb}: {last['reason']}")
