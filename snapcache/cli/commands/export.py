"""`snapcache export`."""

from __future__ import annotations

import os

import click

from snapcache.cli.console import SpokenEvents
from snapcache.cli.display import print_json
from snapcache.cli.messages import say
from snapcache.flags import options
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.wording import counted


@click.command("export")
@click.argument("snapshots", nargs=-1, metavar="[SNAPSHOT]...")
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to write; - is stdout.")
@click.option("--record", "ids", multiple=True, metavar="ID", help="Add a record. Repeatable.")
@click.option("--all-records", is_flag=True, help="Add every record in the cache.")
@click.option("--tar", "as_tar", is_flag=True, help="Write one snapshot as a plain tar.")
@options.setting_option("allow-secrets", "--allow-secret", metavar="NAME|PATH")
@options.json_option
@click.pass_obj
def command(
    context: Context,
    /,
    snapshots: tuple[str, ...],
    output: str,
    ids: tuple[str, ...],
    all_records: bool,
    as_tar: bool,
    allow_secrets: tuple[str, ...],
    as_json: bool,
) -> int:
    """Write snapshots and records to one file, for `snapcache import`.

    What holds a secret is not written: --all-records leaves it out, and to name it is an error.

    \b
    Examples:
      snapcache export base -o base.snapcache
      snapcache export --all-records -o cache.snapcache    a CI artifact
      snapcache export base --tar -o - | tar -x -C /srv
    """
    if not (snapshots or ids or all_records):
        raise click.UsageError("Name a snapshot, or pass --record or --all-records.")
    if as_tar and (len(snapshots) != 1 or ids or all_records):
        raise click.UsageError("--tar takes one snapshot, and no records.")
    if output == "-" and (as_json or os.isatty(1)):
        raise click.UsageError("`-o -` needs stdout redirected, and for itself: no --json.")
    from snapcache.operations.export import export

    done = export(
        context,
        output,
        snapshots,
        ids,
        SpokenEvents(),
        all_records=all_records,
        as_tar=as_tar,
        allowed=Settings(context, {"allow-secrets": allow_secrets})["allow-secrets"],
    )
    for sentence in done.withheld:
        say(f"warning: {sentence}")
    if lost := done.damaged_records:
        say(f"warning: left out {counted(lost, 'damaged record')}; run `snapcache fsck --repair`")
    if as_json:
        print_json(
            {"snapshots": done.snapshots, "records": done.records, "withheld": done.withheld}
        )
    else:
        say(f"exported {counted(done.snapshots, 'snapshot')} and {counted(done.records, 'record')}")
    return 0
