"""Checks a recipe, and readies the task that it is for."""

from __future__ import annotations

from snapcache.errors import UsageError
from snapcache.forks.installer_caches import adjusted_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.recipe import Recipe
    from snapcache.records.task import Options, Task

# Each takes up to two of the folders that one page of mount options can name.
MAX_STEPS = 32


def adjusted(task: Task, options: Options, recipe: Recipe) -> Task:
    """The task with those options, and the variables that installers need across a mount."""
    task = task.with_options(options)
    task.environment = adjusted_environment(task, recipe.setup)
    return task


def checked_recipe(recipe: Recipe, task: Task) -> Recipe:
    """With the lines that `auto` stands for. Raises UsageError."""
    if b"auto" in recipe.setup:
        from snapcache.forks.setup.suggestion import with_auto_resolved

        recipe = with_auto_resolved(recipe, task.workspace)
    if recipe.snapshot and (recipe.write_back or recipe.materialize):
        raise UsageError(
            "a fork --from a snapshot has nothing in common with the workspace, so it can't be "
            "written there; use `snapcache snapshot restore`"
        )
    if recipe.materialize and (recipe.name or not recipe.setup):
        raise UsageError("--materialize needs a setup (--setup, or `fork.setup`), and no --name")
    if recipe.cache and recipe.untraced:
        raise UsageError("--cache has to trace the command; leave out --untraced")
    if len(recipe.setup) > MAX_STEPS:
        raise UsageError(f"a setup has at most {MAX_STEPS} steps; join some with &&")
    return recipe
