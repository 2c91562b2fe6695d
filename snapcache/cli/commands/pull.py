"""`snapcache pull`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from snapcache.cli.transfer import Tally, Transfer, transfer_command
from snapcache.records.task import Options
from snapcache.team import layout
from snapcache.team.errors import RefusedEntryError
from snapcache.upkeep.automatic import after_storing

if TYPE_CHECKING:
    from snapcache.team.team import Team


@transfer_command("pull", force_help="Replace a named snapshot that was never pushed.")
def command(transfer: Transfer) -> int:
    """Download records and named snapshots from the team cache.

    With no command and no --snapshot, it downloads the records of any command whose observations
    hold in this workspace, so that they hit offline. `run`, `fork` and `wasm` fetch what they need
    by themselves.

    \b
    Examples:
      snapcache pull
      snapcache pull -- npm run build
      snapcache pull --snapshot fixtures
    """

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.snapshots import pull_snapshot

        for snapshot, ref_name in transfer.snapshots.items():
            try:
                tally.note_snapshot(snapshot, pull_snapshot(team, ref_name, force=transfer.force))
            except RefusedEntryError as error:
                tally.refused.append(f"snapshot {snapshot} was not pulled: the team cache {error}")
        if transfer.records_prefix:
            _pull_records(transfer, team, tally)

    status = transfer.carry_out(work)
    after_storing(transfer.context)
    return status


def _pull_records(transfer: Transfer, team: Team, tally: Tally) -> None:
    from snapcache.team.records import fetch_record

    by_key: dict[str, list[layout.EntryName]] = {}
    names = team.catalogue.names(layout.records_folder(transfer.records_prefix), layout.MAX_LISTED)
    for name in names:
        by_key.setdefault(name.folder, []).append(name)
    if len(names) == layout.MAX_LISTED:
        tally.refused.append(f"only {len(names):,} records were looked at; name a command")
    task = transfer.context.task((), Options())
    for of_key in by_key.values():
        try:
            for record, is_new in fetch_record(team, task, of_key, for_a_run=False).items():
                tally.note_record(record, is_new)
        except RefusedEntryError as error:
            tally.refused.append(f"a record was not pulled: the team cache {error}")
