"""`snapcache log`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli.display import local_time, print_json, print_table
from snapcache.flags import options
from snapcache.operations.log import logged_runs
from snapcache.settings.context import Context
from snapcache.wording import command_line, duration


@click.command("log")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**9),
    default=20,
    metavar="N",
    help="Show N runs (default 20).",
)
@click.option("--all", "everywhere", is_flag=True, help="Show the runs of every workspace.")
@options.json_option
@click.pass_obj
def command(context: Context, /, limit: int, everywhere: bool, as_json: bool) -> None:
    """List this workspace's recent runs, the latest first.

    \b
    Examples:
      snapcache log
      snapcache log --all -n 100 --json
    """
    runs = logged_runs(context, limit, everywhere=everywhere)
    if as_json:
        print_json(runs)
    else:
        print_table(("when", "outcome", "took", "record", "command", "reason"), map(_row, runs))


def _row(run: dict[str, Any]) -> tuple[str, ...]:
    return (
        local_time(run["time"]),
        run["outcome"],
        duration(run["seconds"]),
        run["record"] or "",
        command_line(run["command"]),
        run["reason"] or "",
    )
