"""What `push` and `pull` have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from snapcache.cli import options
from snapcache.cli.display import print_json, print_line, progress
from snapcache.cli.messages import say
from snapcache.errors import EXIT_OWN_FAILURE, SnapcacheError, UsageError
from snapcache.forks.names import checked_name
from snapcache.forks.snapshots.catalog import SNAPSHOTS
from snapcache.plans.planning.common import settings_for
from snapcache.plans.planning.run import plan_for
from snapcache.records.key import RECORDS, command_prefix
from snapcache.records.storage import record_id
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size
from snapcache.team.choice import remote_plan
from snapcache.team.errors import RemoteError
from snapcache.team.session import Session
from snapcache.wording import counted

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

    def note_record(self, name: bytes, has_moved: bool) -> None:
        (self.records if has_moved else self.already_there).append(record_id(name))

    def note_snapshot(self, name: str, has_moved: bool) -> None:
        (self.snapshots if has_moved else self.already_there).append(name)


class Transfer:
    """What the user asked to move. It takes click's parameters."""

    def __init__(
        self,
        context: Context,
        verb: str,
        words: Sequence[str],
        snapshots: Sequence[str],
        force: bool,
        as_json: bool,
        **flags: Any,
    ) -> None:
        self.context = context
        self.force = force
        self.names_a_command = bool(words)
        # Each name with its ref's.
        self.snapshots = {name: SNAPSHOTS + checked_name(name, "snapshot") for name in snapshots}
        # Empty if only snapshots are to move.
        self.records_prefix = b"" if snapshots else RECORDS
        if words:
            task = plan_for(context, words, {}).task(context)
            self.records_prefix = command_prefix(task.argv, task.relative_folder)
        self._verb = verb
        self._as_json = as_json
        self._settings = settings_for(context, flags)

    def carry_out(self, work: Callable[[Team, Tally], None]) -> int:
        """Does the work against the team cache, and reports it. Returns the exit status."""
        if not self._settings["remote"]:
            raise UsageError("no team cache is set; give --remote URL, or set SNAPCACHE_REMOTE")
        plan = remote_plan(self._settings)
        session = Session(self.context, plan)

        def tallied(team: Team) -> tuple[Tally, int]:
            work(team, tally := Tally([], [], [], []))
            return tally, team.catalogue.remote.bytes_moved

        try:
            with progress(f"{self._verb}ing", quiet=self._settings["quiet"]) as advance:
                tally, moved = session.ask(tallied, _TIMEOUT_FACTOR * plan["timeout"], advance)
        except RemoteError as error:
            raise SnapcacheError(session.sentence(error)) from None
        session.memos.note_up()
        self._report(tally, moved)
        return EXIT_OWN_FAILURE if tally.refused else 0

    def _report(self, tally: Tally, moved: int) -> None:
        for sentence in tally.refused:
            say(f"error: {sentence}")
        if self._as_json:
            print_json({**tally._asdict(), "bytes_moved": moved})
        elif not self._settings["quiet"]:
            what = f"{counted(len(tally.records), 'record')} and "
            what += counted(len(tally.snapshots), "snapshot")
            there = f", {len(tally.already_there)} already there" if tally.already_there else ""
            print_line(f"{self._verb}ed {what}{there}; {format_size(moved)} moved")


def transfer_command(
    verb: str, *, force_help: str
) -> Callable[[Callable[[Transfer], int]], click.Command]:
    """Makes a command of a function. Its docstring is the help."""

    def decorate(function: Callable[[Transfer], int]) -> click.Command:
        @click.command(verb, cls=options.TakesCommand, help=function.__doc__)
        @click.option(
            "--snapshot",
            "snapshots",
            multiple=True,
            metavar="NAME",
            help="A named snapshot. Repeatable.",
        )
        @options.setting_option("remote", metavar="URL")
        @options.quiet_option
        @options.json_option
        @click.option("--force", is_flag=True, help=force_help)
        @options.optional_command_argument
        @click.pass_obj
        def command(context: Context, /, **parameters: Any) -> int:
            return function(Transfer(context, verb, **parameters))

        return command

    return decorate
