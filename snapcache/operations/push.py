"""Uploads records and named snapshots, when the user asks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from snapcache.engine.history import records_of_workspace
from snapcache.errors import SnapcacheError
from snapcache.operations.transfer import Tally, Transfer
from snapcache.records.storage import record_id
from snapcache.team.errors import GoneError, WithheldError
from snapcache_store.errors import DamagedError

if TYPE_CHECKING:
    from snapcache.team.team import Team


def push(transfer: Transfer) -> Tally:
    names = []
    if transfer.records_prefix:
        with transfer.context.places.open_cache() as store:
            names = records_of_workspace(
                transfer.context.places, transfer.context.workspace, store, transfer.records_prefix
            )
    if transfer.names_a_command and not names:
        raise SnapcacheError("this workspace has no record of that command; run it first")

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.records import push_record
        from snapcache.team.snapshots import push_snapshot

        # The oldest first, so that the newest is the newest there too.
        for name in reversed(names):
            try:
                has_moved = push_record(team, name, ran_with=None, afresh=transfer.force)
                tally.note_record(name, has_moved)
            except GoneError:
                continue
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"record {record_id(name)} was not uploaded: {error}")
        for snapshot, ref_name in transfer.snapshots.items():
            try:
                tally.note_snapshot(snapshot, push_snapshot(team, ref_name, afresh=transfer.force))
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"snapshot {snapshot} was not uploaded: {error}")

    return transfer.carry_out("pushing", work)
