"""`snapcache run`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli import options
from snapcache.plans.memory import remember_and_play
from snapcache.settings.context import Context
from snapcache.settings.sources import FLAG


@click.command("run", cls=options.TakesCommand)
@options.task_options
@click.option("--ephemeral", is_flag=True, help="Keep its writes in RAM, and then drop them.")
@click.option("--refresh", is_flag=True, help="Run it even if it would hit, and store the result.")
@options.setting_option("no-cache")
@options.setting_option("verify-rate", metavar="SHARE")
@options.quiet_option
@options.report_option
@options.command_argument
@click.pass_obj
def command(
    context: Context,
    /,
    words: tuple[str, ...],
    ephemeral: bool,
    refresh: bool,
    report: str | None,
    **flags: Any,
) -> int:
    """Run a command, or replay it if nothing that it read has changed.

    snapcache watches what the command reads and writes, so there is nothing to declare. A hit
    restores its files and replays its output. A miss says what changed.

    \b
    Examples:
      snapcache run -- npm run build
      snapcache run -- sh -c 'make -j8 && make check'
      snapcache run build                                  a task from snapcache.toml
      snapcache run --clean-env --env CI -- cargo build    a record that teammates can share
    """
    if (named := options.named_task(context, words)) and named.command is None:
        from snapcache.plans.planning.wasm import plan_for

        given = flags | {"refresh": refresh, "report": report, "ephemeral": ephemeral}
        return remember_and_play(context, "wasm", plan_for(context, words, given))
    task, settings = options.resolve_task(context, words, flags)
    task.options.refresh, task.options.ephemeral = refresh, ephemeral
    if ephemeral and task.options.backend == "native":
        if settings.sources("backend") == [FLAG]:
            raise click.UsageError(
                "--ephemeral needs --backend overlay or copy: native runs in place."
            )
        task.options.backend = "overlay"
    plan = {
        "argv": task.argv,
        "folder": task.folder,
        "options": vars(task.options),
        "quiet": settings["quiet"],
        "report": report,
        "verify_rate": settings["verify-rate"],
        "limits": (settings["max-size"], settings["max-age"]),
        "remote": None,
    }
    if settings["remote"]:
        from snapcache.team.choice import remote_plan

        plan["remote"] = remote_plan(settings)
    return remember_and_play(context, "run", plan)
