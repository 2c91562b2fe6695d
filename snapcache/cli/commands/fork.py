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
    help="A shell line that installs, or `auto` for the lockfile's. Repeat it for more steps.",
)
@click.option(
    "--output", "outputs", metavar="PATH", multiple=True, help="Another folder that it makes."
)
@click.option("--input", "inputs", metavar="PATH", multiple=True, help="A path that it depends on.")
@options.setting_option("env", metavar="NAME")
@options.setting_option("pass-env", metavar="NAME")
@options.setting_option("clean-env")
@click.option("--refresh", is_flag=True, help="Run the setup again (and with --cache the command).")
@click.option("--from", "snapshot", metavar="SNAPSHOT", help="Start from a named snapshot.")
@click.option("--name", metavar="NAME", help="Keep the fork, or enter it again.")
@click.option("--write-back", is_flag=True, help="Apply the command's changes to the workspace.")
@click.option("--materialize", is_flag=True, help="Put the setup's outputs in the workspace.")
@click.option("--cache", is_flag=True, help="Replay the command itself, as `run` would.")
@options.setting_option("allow-network")
@click.option(
    "--network",
    type=click.Choice(["shared", "private"], case_sensitive=False),
    help="`private` gives the command (not the setup) its own loopback, and nothing else.",
)
@click.option("--disk", "on_disk", is_flag=True, help="Keep the fork's writes on disk, not in RAM.")
@click.option("--untraced", is_flag=True, help="Leave ptrace free, for a debugger or a sanitizer.")
@click.option(
    "--backend",
    "chosen_backend",
    type=click.Choice(["overlay", "copy"], case_sensitive=False),
    help="By default an overlay, or a copy where there is none.",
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
