"""What `push` and `pull` have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError, UsageError
from snapcache.forks.names import checked_name
from snapcache.forks.snapshots.catalog import SNAPSHOTS
from snapcache.plans.planning.common import options_from
from snapcache.plans.planning.run import plan_for
from snapcache.records.key import RECORDS
from snapcache.records.storage import record_id
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.team.choice import remote_plan
from snapcache.team.errors import RemoteError
from snapcache.team.session import Session

if TYPE_CHECKING:
    from snapcache.team.team import Team

# Someone who asks for a transfer would rather wait than go without.
_TIMEOUT_FACTOR = 5


@dataclass
class Tally:
    """Records are named by id. `refused` holds a sentence for each thing that did not move."""

    records: list[str] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    bytes_moved: int = 0

    def note_record(self, name: bytes, has_moved: bool) -> None:
        (self.records if has_moved else self.already_there).append(record_id(name))

    def note_snapshot(self, name: str, has_moved: bool) -> None:
        (self.snapshots if has_moved else self.already_there).append(name)


class Transfer:
    """What the user asked to move: a command's records, named snapshots, or else all records."""

    def __init__(
        self,
        context: Context,
        settings: Settings,
        events: Events,
        words: Sequence[str],
        snapshots: Sequence[str],
        *,
        force: bool,
    ) -> None:
        self.context = context
        self.force = force
        self.names_a_command = bool(words)
        # Each name with its ref's.
        self.snapshots = {name: SNAPSHOTS + checked_name(name, "snapshot") for name in snapshots}
        # Empty if only snapshots are to move.
        self.records_prefix = b"" if snapshots else RECORDS
        # With no words, it stands for every command.
        self.task = context.task((), options_from(settings))
        if words:
            self.task = plan_for(context, words, {}).task(context)
            self.records_prefix = self.task.command_prefix
        self._settings = settings
        self._events = events

    def carry_out(self, label: str, work: Callable[[Team, Tally], None]) -> Tally:
        """`work` is called in the process that talks to the team cache."""
        if not self._settings["remote"]:
            raise UsageError("no team cache is set; give --remote URL, or set SNAPCACHE_REMOTE")
        plan = remote_plan(self._settings)
        session = Session(self.context, plan)

        def tallied(team: Team) -> Tally:
            work(team, tally := Tally())
            tally.bytes_moved = team.catalogue.remote.bytes_moved
            return tally

        try:
            with self._events.progress(label) as advance:
                tally = session.ask(tallied, _TIMEOUT_FACTOR * plan["timeout"], advance)
        except RemoteError as error:
            raise SnapcacheError(session.sentence(error)) from None
        session.memos.note_up()
        return tally
