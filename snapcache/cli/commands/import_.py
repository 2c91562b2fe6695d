"""`snapcache import`."""

from __future__ import annotations

import os

import click

from snapcache.cli.console import SpokenEvents
from snapcache.cli.display import print_json
from snapcache.cli.messages import say
from snapcache.flags import options
from snapcache.settings.context import Context
from snapcache.wording import counted


@click.command("import")
@click.argument("source", metavar="FILE")
@click.option("--force", is_flag=True, help="Replace snapshots that have the same names.")
@options.json_option
@click.pass_obj
def command(context: Context, /, source: str, force: bool, as_json: bool) -> int:
    """Add the snapshots and records of a file that `snapcache export` wrote.

    All of it is checked before any of it is stored. A record says what its command writes, so
    import only from someone whose build results you would run.

    \b
    Examples:
      snapcache import cache.snapcache
      ssh builder snapcache export base -o - | snapcache import -
    """
    from snapcache.operations.import_ import import_file

    if source == "-" and os.isatty(0):
        raise click.UsageError("`import -` reads stdin; redirect it, or name a file.")
    names, records = import_file(context, source, SpokenEvents(), force=force)
    if as_json:
        print_json({"snapshots": names, "records": records})
    else:
        snapshots = counted(len(names), "snapshot") + (f" ({', '.join(names)})" if names else "")
        say(f"imported {snapshots} and {counted(records, 'record')}")
    return 0
