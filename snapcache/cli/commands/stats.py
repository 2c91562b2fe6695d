"""`snapcache stats`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from snapcache.cli.display import local_time, print_json, print_line
from snapcache.engine.journal import recent_runs
from snapcache.flags import options
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size
from snapcache.settings.sources import Settings
from snapcache.wording import counted, duration

if TYPE_CHECKING:
    from snapcache.upkeep.statistics import Holdings, Runs


@click.command("stats")
@options.json_option
@click.pass_obj
def command(context: Context, /, as_json: bool) -> int:
    """Show hits, misses and their reasons, the time saved, and the cache's size.

    Runs are counted from the journal, which holds the latest 15,000 or so.

    \b
    Examples:
      snapcache stats
      snapcache stats --json
    """
    from snapcache.upkeep.statistics import count_runs, measure_holdings

    limit = Settings(context)["max-size"]
    runs, holdings = count_runs(recent_runs(context.places)), measure_holdings(context.places)
    if as_json:
        print_json({**vars(runs), **vars(holdings), "max_size": limit})
    else:
        for label, value in (*_run_rows(runs), *_size_rows(holdings, limit)):
            print_line(f"{label:<24}{value}")
    return 0


def _run_rows(runs: Runs) -> Iterator[tuple[str, str]]:
    total = runs.hits + runs.misses + runs.uncached
    yield "runs", f"{total:,} since {local_time(runs.since)}" if runs.since else "none yet"
    for label, count, reasons in (
        ("hits", runs.hits, {}),
        ("misses", runs.misses, runs.miss_reasons),
        ("uncached", runs.uncached, runs.uncached_reasons),
    ):
        yield label, f"{count:,} ({count / total:.0%})" if total else "0"
        for code, share in reasons.items():
            yield "  " + code.replace("_", " "), f"{share:,}"
    yield (
        "time saved" if runs.saved_seconds >= 0 else "time lost",
        duration(abs(runs.saved_seconds)),
    )


def _size_rows(holdings: Holdings, limit: int) -> Iterator[tuple[str, str]]:
    for label, size, more in (
        (
            "cache",
            holdings.cache_bytes,
            f" of {format_size(limit)}, {counted(holdings.records, 'record')}",
        ),
        ("  unpacked", holdings.layer_bytes, f", {counted(holdings.layers, 'layer')}"),
        (
            "  compiled wasm",
            holdings.compiled_bytes,
            f", {counted(holdings.compiled_modules, 'module')}",
        ),
        (
            "snapshots and forks",
            holdings.data_bytes,
            f", {counted(holdings.snapshots, 'snapshot')}",
        ),
        ("content", holdings.content_bytes, ""),
        ("  saved by sharing", holdings.saved_by_sharing_bytes, ""),
        ("  saved by compression", holdings.saved_by_compression_bytes, ""),
    ):
        yield label, format_size(size) + more
