"""`snapcache push`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from snapcache.cli import options
from snapcache.cli.context import Context
from snapcache.cli.team_transfer import (
    Tally,
    records_prefix,
    snapshot_ref,
    transfer,
    transfer_options,
)
from snapcache.errors import SnapcacheError
from snapcache.tasks.journal import recent_runs
from snapcache.tasks.shelf import load_record, record_id
from snapcache.team.errors import WithheldError
from snapcache_store.errors import DamagedError

if TYPE_CHECKING:
    from snapcache.team.team import Team


@click.command("push", cls=options.TakesCommand)
@transfer_options
@click.option("--force", is_flag=True, help="Send every byte again, to mend a damaged remote.")
@click.pass_obj
def command(
    context: Context,
    /,
    words: tuple[str, ...],
    snapshots: tuple[str, ...],
    force: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Upload records and named snapshots to the team cache.

    With no command and no --snapshot, it uploads every record of this workspace, those of setups
    and wasm tasks included. Only what the team cache lacks is sent. What holds the value of a
    secret-looking variable is left out.

    \b
    Examples:
      snapcache push
      snapcache push -- npm run build
      snapcache push --snapshot fixtures --remote s3://builds/cache
    """
    snapshot_refs = {name: snapshot_ref(name) for name in snapshots}
    names = _records(context, records_prefix(context, words)) if words or not snapshots else []
    if words and not names:
        raise SnapcacheError("this workspace has no record of that command; run it first")

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.records import push_record
        from snapcache.team.snapshots import push_snapshot

        for name in names:
            try:
                has_moved = push_record(team, name, ran_with=None, afresh=force)
                (tally.records if has_moved else tally.already_there).append(record_id(name))
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"record {record_id(name)} was not uploaded: {error}")
        for snapshot, ref_name in snapshot_refs.items():
            try:
                has_moved = push_snapshot(team, ref_name, afresh=force)
                (tally.snapshots if has_moved else tally.already_there).append(snapshot)
            except (WithheldError, DamagedError) as error:
                tally.refused.append(f"snapshot {snapshot} was not uploaded: {error}")

    return transfer(context, "push", flags, as_json, work)


def _records(context: Context, prefix: bytes) -> list[bytes]:
    """Those made or used in this workspace; the oldest first, so that the newest stays so."""
    runs = recent_runs(context.places)
    used = {run["record"] for run in runs if run["workspace"] == context.workspace}
    names = []
    with context.places.open_cache() as store:
        for name, _ in reversed(store.refs.last_uses(prefix)):
            try:
                if name in used or load_record(store, name).workspace == context.workspace:
                    names.append(name)
            except DamagedError:
                continue
    return names
