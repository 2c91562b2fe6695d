"""`snapcache pull`."""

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
from snapcache.cli.upkeep_trigger import after_storing
from snapcache.tasks.shelf import record_id
from snapcache.tasks.task import Options
from snapcache.team import layout
from snapcache.team.errors import RefusedEntryError

if TYPE_CHECKING:
    from snapcache.team.team import Team


@click.command("pull", cls=options.TakesCommand)
@transfer_options
@click.option("--force", is_flag=True, help="Replace a named snapshot that was never pushed.")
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
    snapshot_refs = {name: snapshot_ref(name) for name in snapshots}
    prefix = records_prefix(context, words)

    def work(team: Team, tally: Tally) -> None:
        from snapcache.team.snapshots import pull_snapshot

        for snapshot, ref_name in snapshot_refs.items():
            try:
                has_moved = pull_snapshot(team, ref_name, force=force)
                (tally.snapshots if has_moved else tally.already_there).append(snapshot)
            except RefusedEntryError as error:
                tally.refused.append(f"snapshot {snapshot} was not pulled: the team cache {error}")
        if words or not snapshots:
            _pull_records(context, team, prefix, tally)

    status = transfer(context, "pull", flags, as_json, work)
    after_storing(context)
    return status


def _pull_records(context: Context, team: Team, prefix: bytes, tally: Tally) -> None:
    from snapcache.team.records import fetch_record

    by_key: dict[str, list[layout.EntryName]] = {}
    names = team.catalogue.names(layout.records_folder(prefix), layout.MAX_LISTED)
    for name in names:
        by_key.setdefault(name.folder, []).append(name)
    if len(names) == layout.MAX_LISTED:
        tally.refused.append(f"only {len(names):,} records were looked at; name a command")
    task = context.task((), Options())
    for of_key in by_key.values():
        try:
            for record, is_new in fetch_record(team, task, of_key, for_a_run=False).items():
                (tally.records if is_new else tally.already_there).append(record_id(record))
        except RefusedEntryError as error:
            tally.refused.append(f"a record was not pulled: the team cache {error}")
