"""Carries out `snapcache fork` once its options are known. A warm fork loads little."""

from __future__ import annotations

import os
import time

from snapcache.cli.messages import say
from snapcache.cli.reporting import check_report_path, report_fields, write_report
from snapcache.engine.journal import append_run, saved_seconds
from snapcache.forks.fork import Fork
from snapcache.forks.recipe import Events, Recipe
from snapcache.records.outcome import HIT
from snapcache.records.task import Options
from snapcache.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from snapcache.forks.fork import ForkOutcome
    from snapcache.forks.setup.steps import Step
    from snapcache.plans.memory import Plan
    from snapcache.records.key import Key
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task
    from snapcache.settings.context import Context
    from snapcache.team.link import TeamLink


def play(context: Context, plan: Plan) -> int:
    recipe, argv = Recipe(**plan["recipe"]), plan["argv"]
    if not argv and not recipe.materialize:
        argv = (context.environment.get(b"SHELL") or b"sh",)
    task = context.task(argv, Options(**plan["options"]), plan["folder"])
    check_report_path(plan["report"])
    if recipe.name or recipe.snapshot or not recipe.setup:
        context.places.close_left_open()  # it may wait or work for long before it needs the cache
    events = _Console(context, plan)
    with Fork(task, recipe, events) as fork:
        outcome = fork.run()
        has_run = bool(argv and fork.backend)
    seconds = time.monotonic() - context.began
    for step in outcome.steps:
        append_run(step.task, step.outcome, step.seconds, "fork")
    if recipe.cache and has_run:
        append_run(task, outcome, seconds - sum(step.seconds for step in outcome.steps), "fork")
    for warning in (outcome.warning, events.team.warning if events.team else ""):
        if warning:
            events.warn(warning)
    if outcome.error:
        say(f"error: {outcome.error}")
    elif not plan["quiet"]:
        say(_summary(outcome, recipe, seconds))
    if plan["report"] is not None:
        outcome.warning = "; ".join(events.warnings)
        write_report(plan["report"], _report(outcome, recipe, seconds))
    if fork.layers.has_unpacked or events.team or (recipe.cache and outcome.kind != HIT):
        from snapcache.upkeep.automatic import after_storing

        after_storing(context)
    return outcome.status


class _Console(Events):
    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self._plan = plan
        self.team: TeamLink | None = None
        self.warnings: list[str] = []

    def notice(self, text: str) -> None:
        if not self._plan["quiet"]:
            say(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.notice(f"warning: {text}")

    def progress(self, label: str) -> AbstractContextManager[Callable[[int], None]]:
        if self._plan["quiet"] or not os.isatty(2):
            return super().progress(label)
        from snapcache.cli.display import progress

        return progress(label)

    def fetch(self, task: Task, key: Key) -> bool:
        return bool(self._plan["remote"]) and self._link().fetch(task, key)

    def stored(self, task: Task, outcome: Outcome) -> None:
        if self._plan["remote"]:
            self._link().upload(task, outcome.record_name)

    def run_cached(self, task: Task) -> Outcome:
        from snapcache.engine.command.key import key_of
        from snapcache.plans.run import run_cached

        # `stored` uploads, from outside the fork: within, a shared folder is read-only.
        remote = self._plan["remote"] and {**self._plan["remote"], "write": False}
        return run_cached(self._context, task, key_of(task), remote)

    def _link(self) -> TeamLink:
        from snapcache.team.link import TeamLink

        self.team = self.team or TeamLink(self._context, self._plan["remote"])
        return self.team


def _saved(outcome: ForkOutcome, recipe: Recipe, seconds: float) -> float:
    by_setup = sum(saved_seconds(step.outcome, step.seconds) for step in outcome.steps)
    for_command = seconds - sum(step.seconds for step in outcome.steps)
    return by_setup + (saved_seconds(outcome, for_command) if recipe.cache else 0)


def _summary(outcome: ForkOutcome, recipe: Recipe, seconds: float) -> str:
    if outcome.steps and not outcome.steps[-1].folder:
        return f"the setup `{os.fsdecode(outcome.steps[-1].line)}` failed: {outcome.sentence}"
    if outcome.kind != HIT or outcome.reason or not (outcome.steps or recipe.cache):
        # With --cache the outcome is the command's.
        is_of_setup = outcome.steps and outcome.kind != HIT and not recipe.cache
        parts = [outcome.kind, f"{'the setup ran: ' if is_of_setup else ''}{outcome.sentence}"]
    else:
        parts = [HIT, "the command was replayed" if recipe.cache else "the setup was forked"]
    if recipe.materialize and not recipe.cache:
        parts.append(f"{counted(outcome.files_restored, 'file')} materialized")
    if (saved := _saved(outcome, recipe, seconds)) >= 0.001:
        parts.append(f"{duration(saved)} saved")
    return ", ".join(parts)


def _report(outcome: ForkOutcome, recipe: Recipe, seconds: float) -> dict[str, object]:
    return {
        **report_fields(outcome, seconds),
        "fork": recipe.name or None,
        "timed_out": outcome.timed_out,
        "setup": list(map(_step_fields, outcome.steps)),
        "timings": {
            "total_seconds": round(seconds, 6),
            "setup_seconds": round(sum(step.seconds for step in outcome.steps), 6),
            "command_seconds": round(outcome.command_seconds, 6),
            "saved_seconds": round(_saved(outcome, recipe, seconds), 6),
        },
    }


def _step_fields(step: Step) -> dict[str, object]:
    fields = report_fields(step.outcome, step.seconds)
    return {
        "command": os.fsdecode(step.line),
        **{
            name: fields[name]
            for name in ("outcome", "reason", "reason_code", "exit_code", "record")
        },
        "snapshot": step.tree and step.tree.hex(),
        "outputs": list(map(os.fsdecode, step.installed.outputs)),
        "unlayered": list(map(os.fsdecode, step.installed.unlayered)),
        "seconds": round(step.seconds, 6),
    }
