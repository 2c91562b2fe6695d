"""Uploads records and named snapshots, when the user asks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from snapcache.engine.history import prefix_of, records_of_workspace, runs_in
from snapcache.engine.subtask_history import records_used
from snapcache.errors import SnapcacheError
from snapcache.operations.transfer import Tally, Transfer
from snapcache.records.storage import load_record, record_id
from snapcache.records.subtask_details import details_of
from snapcache.records.task import Options, Task
from snapcache.team.errors import GoneError, WithheldError
from snapcache.wording import command_line
from snapcache_store.errors import DamagedError
from snapcache_store.store import Store

if TYPE_CHECKING:
    from snapcache.team.team import Team


def push(transfer: Transfer, allowed: Sequence[str] = ()) -> Tally:
    """`allowed` adds to the setting `allow-secrets`."""
    allowed, afresh = (*transfer.task.options.allow_secrets, *allowed), transfer.force
    names: list[bytes] = []
    batches: list[tuple[Task, set[bytes]]] = []
    if transfer.records_prefix:
        with transfer.context.places.open_cache() as store:
            names = records_of_workspace(
                transfer.context.places, transfer.context.workspace, store, transfer.records_prefix
            )
            names = [name for name in names if not _is_of_subtask(store, name)]
            batches = _batches(transfer, store)
    if transfer.names_a_command and not names and not batches:
        raise SnapcacheError("this workspace has no record of that command; run it first")

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.batches import push_batch
        from snapcache.team.records import push_record
        from snapcache.team.snapshots import push_snapshot

        # The oldest first, so that the newest is the newest there too.
        for name in reversed(names):
            try:
                has_moved = push_record(team, name, ran_with=None, allowed=allowed, afresh=afresh)
                tally.note_record(name, has_moved)
            except GoneError:
                continue
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"record {record_id(name)} was not uploaded: {error}")
        for task, members in batches:
            try:
                has_moved = push_batch(
                    team, task, members, ran_with=None, allowed=allowed, afresh=afresh
                )
                for name in sorted(members):
                    tally.note_record(name, has_moved)
            except (WithheldError, DamagedError) as error:
                # The rest of the line may be what holds the secret.
                line = command_line(task.argv[: 1 if isinstance(error, WithheldError) else None])
                tally.refused.append(f"a subtask of `{line}` was not uploaded: {error}")
        for snapshot, ref_name in transfer.snapshots.items():
            try:
                has_moved = push_snapshot(team, ref_name, allowed=allowed, afresh=afresh)
                tally.note_snapshot(snapshot, has_moved)
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"snapshot {snapshot} was not uploaded: {error}")

    return transfer.carry_out("pushing", work)


def _is_of_subtask(store: Store, name: bytes) -> bool:
    try:
        return details_of(load_record(store, name)) is not None
    except DamagedError:
        return False


def _batches(transfer: Transfer, store: Store) -> list[tuple[Task, set[bytes]]]:
    """Each command, with the records of its subtasks in its last run that had any."""
    context, found = transfer.context, {}
    for run in runs_in(context.places, context.workspace):
        prefix = prefix_of(run, context.environment)
        is_wanted = prefix.startswith(transfer.records_prefix) and prefix not in found
        if is_wanted and (members := records_used(store, [run])):
            folder = os.path.normpath(os.path.join(context.workspace, run["folder"]))
            task = context.task(run["argv"], Options.from_stored(run["options"]), folder)
            found[prefix] = task, members
    return list(found.values())
