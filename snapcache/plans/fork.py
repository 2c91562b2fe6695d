"""Carries out a plan of `snapcache fork`. A warm fork loads little."""

from __future__ import annotations

import os
import time

from snapcache.engine.journal import append_run, saved_seconds
from snapcache.forks.fork import Fork
from snapcache.forks.recipe import Recipe
from snapcache.plans.result import Result
from snapcache.records.outcome import HIT
from snapcache.wording import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.engine.events import Events
    from snapcache.engine.pipeline import Pipeline
    from snapcache.forks.fork import ForkOutcome
    from snapcache.forks.setup.steps import Step
    from snapcache.plans.plan import Plan
    from snapcache.settings.context import Context


def perform(context: Context, plan: Plan, pipeline: Pipeline, events: Events) -> Result:
    recipe, task = Recipe.from_stored(plan.recipe), plan.task(context)
    if not task.argv and not recipe.materialize:
        task.argv = (context.environment.get(b"SHELL") or b"sh",)
    if recipe.name or recipe.snapshot or not recipe.setup or task.options.no_cache:
        context.places.close_left_open()  # it may wait or work for long before it needs the cache
    with Fork(task, recipe, events, pipeline) as fork:
        outcome = fork.run()
    if outcome.warning:
        events.warn(outcome.warning)
    outcome.warning = "; ".join(events.warnings)
    result = _ForkResult(outcome, time.monotonic() - context.began, recipe)
    for step in outcome.steps:
        append_run(step.task, step.outcome, step.seconds, plan.verb)
    if outcome.is_of_command:
        append_run(task, outcome, result.seconds - result.setup_seconds, plan.verb)
    return result


class _ForkResult(Result):
    outcome: ForkOutcome

    def __init__(self, outcome: ForkOutcome, seconds: float, recipe: Recipe) -> None:
        super().__init__(outcome, seconds)
        self.warnings = []
        self.setup_seconds = sum(step.seconds for step in outcome.steps)
        self._recipe = recipe

    def saved_seconds(self) -> float:
        outcome = self.outcome
        saved = sum(saved_seconds(step.outcome, step.seconds) for step in outcome.steps)
        if outcome.is_of_command:
            saved += saved_seconds(outcome, self.seconds - self.setup_seconds)
        return saved

    def summary(self) -> str:
        outcome = self.outcome
        if outcome.steps and not outcome.steps[-1].folder:
            return f"the setup `{os.fsdecode(outcome.steps[-1].line)}` failed: {outcome.sentence}"
        if outcome.is_of_command:
            parts = ["the command was replayed" if outcome.kind == HIT else outcome.sentence]
        else:
            parts = [outcome.of_setup]
            if self._recipe.materialize:
                parts.append(f"{counted(outcome.files_restored, 'file')} materialized")
            if outcome.timed_out:
                parts.append(f"then {outcome.sentence}")
        return self.with_saving(outcome.kind, *parts)

    def fields(self) -> dict[str, Any]:
        fields = super().fields()
        fields["timings"]["setup_seconds"] = round(self.setup_seconds, 6)
        return {
            **fields,
            "fork": self._recipe.name or None,
            "timed_out": self.outcome.timed_out,
            "setup": list(map(_step_fields, self.outcome.steps)),
        }


def _step_fields(step: Step) -> dict[str, object]:
    fields = Result(step.outcome, step.seconds).fields()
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
