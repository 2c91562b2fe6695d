"""Plans a fork: its setup, and the command to run in it."""

from __future__ import annotations

import os
from collections.abc import Sequence

from snapcache.capture.declared import declared_outputs
from snapcache.forks.names import checked_name
from snapcache.forks.recipe import Recipe
from snapcache.plans.plan import FORK, Plan
from snapcache.plans.planning.common import Flags, options_from, settings_for
from snapcache.plans.planning.run import plan_command
from snapcache.records.task import OWN_NETWORK, Options
from snapcache.settings.context import Context
from snapcache.settings.sources import FLAG, Settings

_SWITCHES = ("on_disk", "untraced", "write_back", "cache", "materialize")


def plan_fork(context: Context, words: Sequence[str], flags: Flags) -> Plan:
    # --input, --output and --refresh are about the setup.
    of_command = {**flags, "inputs": (), "outputs": (), "refresh": False}
    plan, settings = plan_command(context, words, of_command)
    options = Options.from_stored(plan.options)
    options.backend = "native"
    options.refresh = bool(flags.get("refresh") and flags.get("cache"))
    options.network = OWN_NETWORK if flags.get("network") == "private" else ""
    plan.verb, plan.options = FORK, options.stored()
    recipe = _recipe(context, flags)
    recipe.backend = flags.get("chosen_backend") or (
        "copy" if settings["backend"] == "copy" else ""
    )
    plan.recipe = recipe.stored()
    return plan


def _recipe(context: Context, flags: Flags) -> Recipe:
    """Every task shares the setup, so a named task's settings have no say in it."""
    settings = settings_for(context, flags)
    recipe = Recipe.from_stored({name: True for name in _SWITCHES if flags.get(name)})
    if flags.get("name") is not None:
        recipe.name = checked_name(flags["name"], "fork").decode()
    if flags.get("snapshot") is not None:
        recipe.snapshot = checked_name(flags["snapshot"], "snapshot").decode()
    lines, recipe.setup_folder = flags.get("setup"), context.folder
    if not lines and not recipe.snapshot:
        # Steps are an order, not a set: the strongest source gives them all.
        lines = settings.layers.get(settings.sources("fork.setup")[-1], {}).get("fork.setup")
        recipe.setup_folder, recipe.is_default_setup = context.workspace, True
    recipe.setup = tuple(map(os.fsencode, lines or ()))
    options = _setup_options(settings, refresh=bool(flags.get("refresh")))
    declared_outputs(context.task((), options))  # refuses a bad one, even if the setup would hit
    recipe.setup_options = options.stored()
    return recipe


def _setup_options(settings: Settings, *, refresh: bool) -> Options:
    """The settings' `inputs` and `outputs` describe a command of `run`, not a setup."""
    options, given = options_from(settings), settings.layers[FLAG]
    options.inputs = given.get("inputs", ())
    options.outputs = tuple(dict.fromkeys((*settings["fork.outputs"], *given.get("outputs", ()))))
    options.refresh, options.backend = refresh, "native"
    return options
