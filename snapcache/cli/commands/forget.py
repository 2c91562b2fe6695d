"""`snapcache forget`."""

from __future__ import annotations

import click

from snapcache.cli import options
from snapcache.cli.display import print_json, print_line
from snapcache.engine.history import record_named, records_of_workspace, runs_in
from snapcache.engine.untraceable import forget_untraceable
from snapcache.plans.planning.run import plan_for
from snapcache.records.key import command_prefix
from snapcache.records.storage import record_id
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
    commands = set()
    if words:
        task = plan_for(context, words, {}).task(context)
        commands.add(command_prefix(task.argv, task.relative_folder))
    with context.places.open_cache() as store:
        names = {record_named(store, typed) for typed in ids}
        for prefix in commands:
            names.update(name for name, _ in store.refs.last_uses(prefix))
        if whole_workspace:
            names.update(records_of_workspace(context.places, context.workspace, store))
            commands.update(
                command_prefix(run["argv"], run["folder"])
                for run in runs_in(context.places, context.workspace)
            )
        store.refs.delete(names)
        forget_untraceable(store, commands)
    if as_json:
        print_json({"forgotten": sorted(map(record_id, names))})
    else:
        print_line(f"forgot {counted(len(names), 'record')}")
