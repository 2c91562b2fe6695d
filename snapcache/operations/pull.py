"""Downloads records and named snapshots, when the user asks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from snapcache.operations.transfer import Tally, Transfer
from snapcache.records.task import Options
from snapcache.team import layout
from snapcache.team.errors import ExpiredEntryError, RefusedEntryError
from snapcache.upkeep.automatic import after_storing

if TYPE_CHECKING:
    from snapcache.team.team import Team


def pull(transfer: Transfer) -> Tally:

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.snapshots import pull_snapshot

        for snapshot, ref_name in transfer.snapshots.items():
            try:
                tally.note_snapshot(snapshot, pull_snapshot(team, ref_name, force=transfer.force))
            except RefusedEntryError as error:
                tally.refused.append(f"snapshot {snapshot} was not pulled: the team cache {error}")
        if transfer.records_prefix:
            _pull_records(transfer, team, tally)

    tally = transfer.carry_out("pulling", work)
    after_storing(transfer.context)
    return tally


def _pull_records(transfer: Transfer, team: Team, tally: Tally) -> None:
    from snapcache.team.batches import fetch_batches, is_batch
    from snapcache.team.records import fetch_record

    by_key: dict[str, list[layout.EntryName]] = {}
    names = team.catalogue.names(layout.records_folder(transfer.records_prefix), layout.MAX_LISTED)
    for name in names:
        if not is_batch(name):
            by_key.setdefault(name.folder, []).append(name)
    if len(names) == layout.MAX_LISTED:
        tally.refused.append(f"only {len(names):,} records were looked at; name a command")
    task = transfer.context.task((), Options())
    for of_key in by_key.values():
        try:
            for record, is_new in fetch_record(team, task, of_key, None).items():
                tally.note_record(record, is_new)
        except ExpiredEntryError:
            continue  # as if the rule had removed the entry itself, which it soon will
        except RefusedEntryError as error:
            tally.refused.append(f"a record was not pulled: the team cache {error}")
    try:
        for record in fetch_batches(team, transfer.task, for_a_run=False):
            tally.note_record(record, True)
    except RefusedEntryError as error:
        tally.refused.append(f"a batch of subtasks was not pulled: the team cache {error}")
