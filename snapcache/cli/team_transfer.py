"""What `push` and `pull` have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from snapcache.cli import options
from snapcache.cli.context import Context
from snapcache.cli.display import print_json, print_line, progress
from snapcache.cli.messages import counted, say
from snapcache.cli.quantities import format_size
from snapcache.cli.settings import Settings
from snapcache.cli.team_session import Session
from snapcache.cli.team_settings import remote_plan
from snapcache.errors import EXIT_OWN_FAILURE, SnapcacheError, UsageError
from snapcache.forks.names import checked_name
from snapcache.forks.snapshots import SNAPSHOTS
from snapcache.tasks.key import RECORDS, command_prefix
from snapcache.team.errors import RemoteError

if TYPE_CHECKING:
    from snapcache.team.team import Team

# Someone who asks for a transfer would rather wait than go without.
_TIMEOUT_FACTOR = 5


class Tally(NamedTuple):
    """Records are named by id. `refused` holds a sentence for each thing that did not move."""

    records: list[str]
    snapshots: list[str]
    already_there: list[str]
    refused: list[str]


def transfer_options(function: options.Function) -> options.Function:
    for option in (
        click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[[--] CMD...]"),
        options.json_option,
        options.quiet_option,
        options.setting_option("remote", metavar="URL"),
        click.option(
            "--snapshot",
            "snapshots",
            multiple=True,
            metavar="NAME",
            help="A named snapshot. Repeatable.",
        ),
    ):
        function = option(function)
    return function


def records_prefix(context: Context, words: Sequence[str]) -> bytes:
    """Of the records of one command or named task; with no words, of all records."""
    if not words:
        return RECORDS
    task, _ = options.resolve_task(context, words, {})
    return command_prefix(task.argv, task.relative_folder)


def snapshot_ref(name: str) -> bytes:
    return SNAPSHOTS + checked_name(name, "snapshot")


def transfer(
    context: Context,
    verb: str,
    flags: Mapping[str, Any],
    as_json: bool,
    work: Callable[[Team, Tally], None],
) -> int:
    """Does the work against the team cache, and reports it. Returns the exit status."""
    settings = Settings(context, options.flags_from(context, flags))
    if not settings["remote"]:
        raise UsageError("no team cache is set; give --remote URL, or set SNAPCACHE_REMOTE")
    plan = remote_plan(settings)
    session = Session(context, plan)

    def tallied(team: Team) -> tuple[Tally, int]:
        work(team, tally := Tally([], [], [], []))
        return tally, team.catalogue.remote.bytes_moved

    try:
        with progress(f"{verb}ing", quiet=settings["quiet"]) as advance:
            tally, moved = session.ask(tallied, _TIMEOUT_FACTOR * plan["timeout"], advance)
    except RemoteError as error:
        raise SnapcacheError(session.sentence(error)) from None
    session.memos.note_up()
    for sentence in tally.refused:
        say(f"error: {sentence}")
    if as_json:
        print_json({**tally._asdict(), "bytes_moved": moved})
    elif not settings["quiet"]:
        what = f"{counted(len(tally.records), 'record')} and "
        what += counted(len(tally.snapshots), "snapshot")
        there = f", {len(tally.already_there)} already there" if tally.already_there else ""
        print_line(f"{verb}ed {what}{there}; {format_size(moved)} moved")
    return EXIT_OWN_FAILURE if tally.refused else 0
