"""Drops records, and the marks of commands that were found untraceable."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.engine.history import prefix_of, record_named, records_of_workspace, runs_in
from snapcache.engine.subtask_history import records_used
from snapcache.engine.untraceable import forget_untraceable
from snapcache.plans.planning.run import plan_for
from snapcache.records.storage import record_id
from snapcache.settings.context import Context


def forget(
    context: Context, words: Sequence[str], ids: Sequence[str], *, whole_workspace: bool
) -> list[str]:
    """Returns the ids of the records that are gone."""
    commands = set()
    if words:
        task = plan_for(context, words, {}).task(context)
        commands.add(task.command_prefix)
    with context.places.open_cache() as store:
        names = {record_named(store, typed) for typed in ids}
        for prefix in commands:
            names.update(name for name, _ in store.refs.last_uses(prefix))
        if whole_workspace:
            names.update(records_of_workspace(context.places, context.workspace, store))
            commands.update(
                prefix_of(run, context.environment)
                for run in runs_in(context.places, context.workspace)
            )
        # Or the next run would be put together from what the user has just thrown out.
        runs = [
            run
            for run in runs_in(context.places, context.workspace)
            if run["record"] in names or prefix_of(run, context.environment) in commands
        ]
        names |= records_used(store, runs)
        store.refs.delete(names)
        forget_untraceable(store, commands)
    return sorted(map(record_id, names))
