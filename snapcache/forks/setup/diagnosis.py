"""Would a setup hit, and if not, which step would run and why? Nothing is run or unpacked."""

from __future__ import annotations

from snapcache.engine.events import Events
from snapcache.forks.private_backend import COPY, OVERLAY
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.kind import StepKind
from snapcache.forks.setup.layers import Layers
from snapcache.forks.setup.preparation import adjusted, checked_recipe
from snapcache.forks.setup.state import SetupState
from snapcache.forks.setup.steps import step_task
from snapcache.records.diagnosis import Diagnosis, diagnose
from snapcache.records.disk import Disk
from snapcache.records.lookup import Match
from snapcache.records.task import Options, Task


def diagnose_setup(command: Task, recipe: Recipe) -> tuple[Task, Diagnosis]:
    recipe = checked_recipe(recipe, command)
    task = adjusted(command, Options.from_stored(recipe.setup_options), recipe)
    # Where no overlay can be mounted, the records are those of a copy.
    found = [
        _on(backend, task, recipe)
        for backend in ([recipe.backend] if recipe.backend else [OVERLAY, COPY])
    ]
    return min(
        found,
        key=lambda each: [difference.name for difference in each[1].differences].count(
            "the backend"
        ),
    )


def _on(backend: str, task: Task, recipe: Recipe) -> tuple[Task, Diagnosis]:
    setup = SetupState(task, recipe, Events(), Layers(task, Events()), backend)
    with task.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        for line in recipe.setup:
            kind = StepKind(setup, step_task(task, line, recipe.setup_folder))
            found = kind.look_up(store, disk)
            if not isinstance(found, Match):
                return kind.task, diagnose(store, kind.task, kind.key, disk, found)
            kind.step.outcome.record_name = found.name
            setup.steps.append(kind.step)
    last = setup.steps[-1]
    return last.task, Diagnosis(None, "", last.outcome.record_name, [])
