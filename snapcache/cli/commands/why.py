"""`snapcache why`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from snapcache.cli.console import SpokenEvents
from snapcache.cli.display import print_json, print_line
from snapcache.cli.subtask_list import print_subtasks
from snapcache.errors import UsageError
from snapcache.flags import options
from snapcache.operations.why import explain, explain_setup
from snapcache.records.outcome import HIT, MISS, UNCACHED
from snapcache.settings.context import Context
from snapcache.settings.schema import parse_text
from snapcache.wording import command_line

_DIFFERENCES_SHOWN = 20
_PAST = {HIT: "hit", MISS: "missed", UNCACHED: "was not stored"}


@click.command("why", cls=options.TakesCommand)
@click.option(
    "--setup",
    metavar="LINE",
    multiple=True,
    type=options.Parsed("LINE", parse_text),
    help="Explain a fork's setup instead of a command. Give each step, as to `fork`.",
)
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
      snapcache why --setup 'npm ci'
    """
    if flags["setup"] and words:
        raise UsageError("`why` explains either --setup or a command; leave one of them out")
    answer = (
        explain_setup(context, flags)
        if flags["setup"]
        else explain(context, words, flags, SpokenEvents())
    )
    if as_json:
        print_json(answer)
    else:
        _print(answer)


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
        print_subtasks(last.get("subtasks", ()))


def _print_some(sentences: Sequence[str]) -> None:
    for sentence in sentences[:_DIFFERENCES_SHOWN]:
        print_line(f"  {sentence}")
    if len(sentences) > _DIFFERENCES_SHOWN:
        print_line(f"  and {len(sentences) - _DIFFERENCES_SHOWN} more; --json lists them")
