"""`snapcache forget`."""

from __future__ import annotations

import click

from snapcache.cli.display import print_json, print_line
from snapcache.flags import options
from snapcache.operations.forget import forget
from snapcache.settings.context import Context
from snapcache.wording import counted


@click.command("forget", cls=options.TakesCommand)
@click.option(
    "--record", "ids", multiple=True, metavar="ID", help="Forget this record. Repeatable."
)
@click.option(
    "--all", "whole_workspace", is_flag=True, help="Forget every record of this workspace."
)
@options.json_option
@options.optional_command_argument
@click.pass_obj
def command(
    context: Context,
    /,
    words: tuple[str, ...],
    ids: tuple[str, ...],
    whole_workspace: bool,
    as_json: bool,
) -> None:
    """Drop records, so that a command runs again. `snapcache gc` then frees their space.

    A command loses its records under every key, and is traced again if it was found untraceable.

    \b
    Examples:
      snapcache forget -- npm run build
      snapcache forget --record 3fa9c2
      snapcache forget --all
    """
    if not (words or ids or whole_workspace):
        raise click.UsageError("Name a command after --, or give --record ID or --all.")
    forgotten = forget(context, words, ids, whole_workspace=whole_workspace)
    if as_json:
        print_json({"forgotten": forgotten})
    else:
        print_line(f"forgot {counted(len(forgotten), 'record')}")
