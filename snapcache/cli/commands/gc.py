"""`snapcache gc`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli.display import print_json, print_line
from snapcache.cli.messages import say
from snapcache.flags import options
from snapcache.plans.planning.common import settings_for
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size
from snapcache.upkeep.automatic import temporary_folders
from snapcache.wording import counted


@click.command("gc")
@options.setting_option("max-size", metavar="SIZE")
@options.setting_option("max-age", metavar="DURATION")
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@options.json_option
@click.pass_obj
def command(context: Context, /, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Evict least recently used entries, and free disk space.

    This also happens by itself, after a miss. It is safe beside running builds and forks. Named
    snapshots and named forks are never evicted.

    \b
    Examples:
      snapcache gc --max-size 2G --dry-run
      snapcache gc --max-age 7d
      snapcache gc --max-size 0            empty the cache
    """
    from snapcache.upkeep.collection import Collector
    from snapcache.upkeep.limits import Limits

    settings = settings_for(context, flags)
    limits = Limits(settings["max-size"], settings["max-age"])
    collector = Collector(context.places, limits, dry_run=dry_run)
    done = collector.collect(temporary_folders(context.environment))
    for warning in done.warnings:
        say(f"warning: {warning}")
    counts = {
        "record": done.records,
        "layer": done.layers,
        "compiled module": done.modules,
        "leftover": done.leftovers,
    }
    if as_json:
        removed = {noun.replace(" ", "_") + "s": count for noun, count in counts.items()}
        sizes = {"freed_bytes": done.freed, "cache_bytes": done.size, "max_size": limits.size}
        print_json({"dry_run": dry_run, "removed": removed, **sizes, "warnings": done.warnings})
        return 0
    what = (
        ", ".join(counted(count, noun) for noun, count in counts.items() if count)
        or "no record or layer"
    )
    freed, size = format_size(done.freed), format_size(done.size)
    if dry_run:
        print_line(f"would remove {what}, free about {freed} and leave about {size}")
    else:
        print_line(f"removed {what} and freed {freed}; the cache holds {size}")
    return 0
