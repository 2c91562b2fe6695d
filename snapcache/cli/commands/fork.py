"""`snapcache fork`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli.console import carry_out_aloud
from snapcache.flags import options
from snapcache.plans.memory import remember
from snapcache.plans.planning.fork import plan_fork
from snapcache.settings.context import Context
from snapcache.settings.schema import parse_text


@click.command("fork", cls=options.TakesCommand)
@click.option(
    "--setup",
    metavar="LINE",
    multiple=True,
    type=options.Parsed("LINE", parse_text),
    help="An install command, or `auto` to infer it from the lockfile. Repeatable.",
)
@click.option(
    "--output",
    "outputs",
    metavar="PATH",
    multiple=True,
    help="Another folder that the setup creates.",
)
@click.option(
    "--input", "inputs", metavar="PATH", multiple=True, help="An extra input of the setup."
)
@options.setting_option("env", metavar="NAME")
@options.setting_option("pass-env", metavar="NAME")
@options.setting_option("clean-env")
@click.option("--refresh", is_flag=True, help="Run the setup again (and with --cache the command).")
@click.option("--from", "snapshot", metavar="SNAPSHOT", help="Start from a named snapshot.")
@click.option("--name", metavar="NAME", help="Keep the fork under this name, or reenter it.")
@click.option("--write-back", is_flag=True, help="Apply the command's changes to the workspace.")
@click.option("--materialize", is_flag=True, help="Put the setup's outputs in the workspace.")
@click.option("--cache", is_flag=True, help="Also cache the command, as `run` would.")
@options.setting_option("allow-network")
@click.option(
    "--network",
    type=click.Choice(["shared", "private"], case_sensitive=False),
    help="`private` restricts the command (not the setup) to its own loopback.",
)
@click.option("--disk", "on_disk", is_flag=True, help="Keep the fork's writes on disk, not in RAM.")
@click.option(
    "--untraced", is_flag=True, help="Don't trace, so that debuggers and sanitizers work."
)
@click.option(
    "--backend",
    "chosen_backend",
    type=click.Choice(["overlay", "copy"], case_sensitive=False),
    help="By default overlay, or copy if overlayfs is unavailable.",
)
@options.setting_option("timeout", metavar="DURATION")
@options.setting_option("no-cache")
@options.setting_option("verify-rate", metavar="SHARE")
@options.quiet_option
@options.report_option
@options.command_argument
@click.pass_obj
def command(context: Context, /, words: tuple[str, ...], **flags: Any) -> int:
    """Run a command in a private, warm, disposable copy of the workspace.

    The setup runs once, and again only when something that it read has changed. The fork sees your
    live sources, and changes nothing on the host. With no command it starts a shell.

    \b
    Examples:
      snapcache fork --setup 'npm ci' -- npm test
      snapcache fork --setup 'npm ci' --materialize        node_modules on the real disk
      snapcache fork --name try -- npm install left-pad    a fork that lasts; see `forks`
      snapcache fork --from base -- make check             a fork of a named snapshot
    """
    return carry_out_aloud(context, remember(context, plan_fork(context, words, flags)))
