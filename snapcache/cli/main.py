"""The `snapcache` command group. Each command is the attribute `command` of its own module."""

from __future__ import annotations

from importlib import import_module

import click

from snapcache.flags.parsing import call_command
from snapcache.settings.context import Context
from snapcache.version import __version__

COMMANDS = (
    "run",
    "fork",
    "verify",
    "wasm",
    "why",
    "log",
    "show",
    "forget",
    "forks",
    "snapshot",
    "stats",
    "gc",
    "fsck",
    "export",
    "import",
    "push",
    "pull",
    "serve",
    "config",
    "doctor",
    "completion",
)
_MODULE_NAMES = {"import": "import_"}
_LONGEST_SUMMARY = 200


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"snapcache.cli.commands.{_MODULE_NAMES.get(cmd_name, cmd_name)}")
        found: click.Command = module.command
        # click would cut a summary short, rather than wrap it.
        for each in (found, *getattr(found, "commands", {}).values()):
            each.short_help = each.get_short_help_str(_LONGEST_SUMMARY)
        return found

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], (*COMMANDS, "--help", "--version"), 1, 0.7)
            hint = (
                f"Did you mean '{close[0]}'?"
                if close
                else "To cache a command: snapcache run -- CMD."
            )
            ctx.fail(f"No such command '{args[0]}'. {hint}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="snapcache %(version)s")
def group() -> None:
    """Cache any command by watching what it reads and writes, and fork warm workspaces.

    \b
    Examples:
      snapcache run -- npm run build               a cached build, with no configuration
      snapcache fork --setup 'npm ci' -- npm test  a private, warm copy of the workspace
      snapcache verify -- npm run build            prove that a replay equals a real run
      snapcache wasm tool.wasm -- args             a pure task, the same on every machine

    The exit code is the command's own; 124 after a timeout, and 125 if snapcache itself failed.
    """


def run_command_line(context: Context) -> int:
    """A command's function takes the Context as click's object, and may return an exit status."""
    if b"_SNAPCACHE_COMPLETE" in context.environment:
        from snapcache.cli.commands.completion import offer_files_too

        offer_files_too()
    status = call_command(group, "snapcache", context.words, context)
    return status if isinstance(status, int) else 0
