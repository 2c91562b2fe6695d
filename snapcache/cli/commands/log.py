"""`snapcache log`."""

from __future__ import annotations

from itertools import islice

import click

from snapcache.cli import options
from snapcache.cli.display import command_line, local_time, print_json, print_table
from snapcache.engine.history import runs_in
from snapcache.engine.journal import recent_runs
from snapcache.records.storage import record_id
from snapcache.settings.context import Context
from snapcache.wording import duration


@click.command("log")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**9),
    default=20,
    metavar="N",
    help="Show N runs (20).",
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
    shown = list(
        islice(
            recent_runs(context.places)
            if everywhere
            else runs_in(context.places, context.workspace),
            limit,
        )
    )
    if as_json:
        print_json(
            [
                {
                    "time": run["time"],
                    "workspace": run["workspace"],
                    "folder": run["folder"],
                    "command": run["argv"],
                    "outcome": run["outcome"],
                    "reason": run["sentence"] or None,
                    "reason_code": run["reason"] or None,
                    "exit_code": run["status"] if run["status"] >= 0 else 128 - run["status"],
                    "seconds": run["seconds"],
                    "saved_seconds": run["saved"],
                    "record": record_id(run["record"]) or None,
                }
                for run in shown
            ]
        )
        return
    print_table(
        ("when", "outcome", "took", "record", "command", "reason"),
        (
            (
                local_time(run["time"]),
                run["outcome"],
                duration(run["seconds"]),
                record_id(run["record"]),
                command_line(run["argv"]),
                run["sentence"],
            )
            for run in shown
        ),
    )
