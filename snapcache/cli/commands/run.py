"""`snapcache run`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli import options
from snapcache.cli.console import carry_out_aloud
from snapcache.plans.memory import remember
from snapcache.plans.planning.run import plan_for
from snapcache.settings.context import Context


@click.command("run", cls=options.TakesCommand)
@options.task_options
@click.option("--ephemeral", is_flag=True, help="Keep its writes in RAM, and then drop them.")
@click.option("--refresh", is_flag=True, help="Run it even if it would hit, and store the result.")
@options.setting_option("no-cache")
@options.setting_option("verify-rate", metavar="SHARE")
@options.quiet_option
@options.report_option
@options.command_argument
@click.pass_obj
def command(context: Context, /, words: tuple[str, ...], **flags: Any) -> int:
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
    options.require_command(context, words)
    if flags["ephemeral"] and flags["backend"] == "native":
        raise click.UsageError("--ephemeral needs --backend overlay or copy: native runs in place.")
    return carry_out_aloud(context, remember(context, plan_for(context, words, flags)))
