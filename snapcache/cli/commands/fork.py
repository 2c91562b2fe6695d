"""`snapcache fork`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from snapcache.capture.declared import declared_outputs
from snapcache.cli import options
from snapcache.forks.names import checked_name
from snapcache.forks.recipe import Recipe
from snapcache.plans.memory import remember_and_play
from snapcache.records.task import Task
from snapcache.settings.context import Context
from snapcache.settings.schema import parse_text
from snapcache.settings.sources import FLAG, Settings


@click.command("fork", cls=options.TakesCommand)
@click.option(
    "--setup",
    metavar="LINE",
    multiple=True,
    type=options.Parsed("LINE", parse_text),
    help="A shell line that installs. Repeat it for more steps.",
)
@click.option(
    "--output", "outputs", metavar="PATH", multiple=True, help="Another folder that it makes."
)
@click.option("--input", "inputs", metavar="PATH", multiple=True, help="A path that it depends on.")
@options.setting_option("env", metavar="NAME")
@options.setting_option("pass-env", metavar="NAME")
@options.setting_option("clean-env")
@click.option("--refresh", is_flag=True, help="Run the setup again, and store the result.")
@click.option("--from", "snapshot", metavar="SNAPSHOT", help="Start from a named snapshot.")
@click.option("--name", metavar="NAME", help="Keep the fork, or enter it again.")
@click.option("--write-back", is_flag=True, help="Apply the command's changes to the workspace.")
@click.option("--materialize", is_flag=True, help="Put the setup's outputs in the workspace.")
@click.option("--cache", is_flag=True, help="Replay the command itself, as `run` would.")
@options.setting_option("allow-network")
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
@options.quiet_option
@options.report_option
@options.command_argument
@click.pass_obj
def command(context: Context, /, words: tuple[str, ...], report: str | None, **flags: Any) -> int:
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
    task, recipe, settings = resolve_fork(context, words, flags)
    plan = {
        "argv": task.argv,
        "folder": task.folder,
        "options": vars(task.options),
        "recipe": vars(recipe),
        "quiet": settings["quiet"],
        "report": report,
        "remote": None,
    }
    if settings["remote"]:
        from snapcache.team.choice import remote_plan

        plan["remote"] = remote_plan(settings)
    return remember_and_play(context, "fork", plan)


def resolve_fork(
    context: Context, words: Sequence[str], flags: Mapping[str, Any]
) -> tuple[Task, Recipe, Settings]:
    """`flags` are click's parameters; any may be missing."""
    if words:
        task, settings = options.resolve_task(context, words, flags)
    else:
        settings = Settings(context, options.flags_from(context, flags))
        task = context.task((), options.options_from(settings))
    # Those of the settings describe a command of `run`, not a setup.
    given = settings.layers[FLAG]
    task.options.inputs = given.get("inputs", ())
    task.options.outputs = tuple(
        dict.fromkeys((*settings["fork.outputs"], *given.get("outputs", ())))
    )
    task.options.refresh, task.options.backend = bool(flags.get("refresh")), "native"
    declared_outputs(task)

    switches = ("on_disk", "untraced", "write_back", "cache", "materialize")
    recipe = Recipe(**{name: True for name in switches if flags.get(name)})
    for field, what in (("name", "fork"), ("snapshot", "snapshot")):
        if flags.get(field) is not None:
            setattr(recipe, field, checked_name(flags[field], what).decode())
    recipe.backend = flags.get("chosen_backend") or (
        "copy" if settings["backend"] == "copy" else ""
    )
    lines, recipe.setup_folder = flags.get("setup"), context.folder
    if not lines and not recipe.snapshot:
        # Steps are an order, not a set: the strongest source gives them all.
        lines = settings.layers.get(settings.sources("fork.setup")[-1], {}).get("fork.setup")
        recipe.setup_folder, recipe.is_default_setup = context.workspace, True
    recipe.setup = tuple(map(os.fsencode, lines or ()))
    return task, recipe, settings
