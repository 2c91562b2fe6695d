"""Drops records, and the marks of commands that were found untraceable."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.engine.history import record_named, records_of_workspace, runs_in
from snapcache.engine.subtask_history import records_used
from snapcache.engine.untraceable import forget_untraceable
from snapcache.plans.planning.run import plan_for
from snapcache.records.key import command_prefix
from snapcache.records.storage import record_id
from snapcache.settings.context import Context


def forget(
    context: Context, words: Sequence[str], ids: Sequence[str], *, whole_workspace: bool
) -> list[str]:
    """Returns the ids of the records that are gone."""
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
        # Or the next run would be put together from what the user has just thrown out.
        runs = [
            run
            for run in runs_in(context.places, context.workspace)
            if run["record"] in names or command_prefix(run["argv"], run["folder"]) in commands
        ]
        names |= records_used(store, runs)
        store.refs.delete(names)
        forget_untraceable(store, commands)
    return sorted(map(record_id, names))
