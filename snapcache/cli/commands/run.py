"""`snapcache run`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli.console import carry_out_aloud
from snapcache.flags import options
from snapcache.flags.run import run_flags, run_plan
from snapcache.settings.context import Context


@click.command("run", cls=options.TakesCommand)
@run_flags
@click.pass_obj
def command(context: Context, /, **flags: Any) -> int:
    """Run a command, or replay it if nothing that it read has changed.

    snapcache watches what the command reads and writes, so there is nothing to declare. A hit
    restores its files and replays its output. A miss says what changed.

    \b
    Examples:
      snapcache run -- npm run build
      snapcache run -- sh -c 'make -j8 && make check'
      snapcache run build                                  a task from snapcache.toml
      snapcache run --clean-env --env CI -- cargo build    a record that teammates can share
    """
    return carry_out_aloud(context, run_plan(context, **flags))
