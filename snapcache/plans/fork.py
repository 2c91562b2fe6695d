"""Carries out a plan of `snapcache fork`. A warm fork loads little."""

from __future__ import annotations

import os
import time

from snapcache.engine.journal import append_run, saved_seconds
from snapcache.forks.fork import Fork
from snapcache.forks.recipe import Recipe
from snapcache.plans.result import Result, of_subtasks
from snapcache.records.outcome import HIT, SubtaskOutcome, counts_of
from snapcache.records.task import Options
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
    _check_outputs(context, recipe)
    if not task.argv and not recipe.materialize:
        task.argv = (context.environment.get(b"SHELL") or b"sh",)
    if recipe.name or recipe.snapshot or not recipe.setup or task.options.no_cache:
        context.places.close_left_open()  # it may wait or work for long before it needs the cache
    with Fork(task, recipe, events, pipeline) as fork:
        if recipe.write_back or recipe.materialize or recipe.name:
            from snapcache.plans import unwritten

            unwritten.before_writing(task, events)
        outcome = fork.run()
    if recipe.write_back and not outcome.error:
        unwritten.after_writing_back(task, events)
    if outcome.warning:
        events.warn(outcome.warning)
    outcome.warning = "; ".join(events.warnings)
    result = _ForkResult(outcome, time.monotonic() - context.began, recipe, events.warnings)
    for step in outcome.steps:
        append_run(step.task, step.outcome, step.seconds, plan.verb)
    if outcome.is_of_command:
        append_run(task, outcome, result.seconds - result.setup_seconds, plan.verb)
    return result


def _check_outputs(context: Context, recipe: Recipe) -> None:
    """Planning has judged their names, but a link may have taken the place of one since."""
    options = Options.from_stored(recipe.setup_options)
    paths = (os.path.join(context.workspace, os.fsencode(path)) for path in options.outputs)
    if any(os.path.realpath(path) != os.path.normpath(path) for path in paths):
        from snapcache.capture.declared import declared_outputs

        declared_outputs(context.task((), options))


class _ForkResult(Result):
    outcome: ForkOutcome

    def __init__(
        self, outcome: ForkOutcome, seconds: float, recipe: Recipe, told: list[str]
    ) -> None:
        super().__init__(outcome, seconds)
        self._told, self.warnings = told, []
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
        setup = outcome.of_setup
        if self._recipe.materialize:
            setup += f", {counted(outcome.files_restored, 'file')} materialized"
        if not outcome.is_of_command:
            line = self._with_saving(f"{outcome.kind}, {setup}")
            return f"{line}; the command failed: {outcome.sentence}" if outcome.timed_out else line
        parts = [] if outcome.sentence in self._told else [f"{outcome.kind}, {self._of_command()}"]
        if outcome.steps and not any(step.outcome.sentence in self._told for step in outcome.steps):
            parts.append(setup)
        return self._with_saving("; ".join(parts)) if parts else ""

    def _of_command(self) -> str:
        return "the command was replayed" if self.outcome.kind == HIT else self.outcome.sentence

    def _with_saving(self, line: str) -> str:
        """Beside a step that ran, the time saved is that of the others."""
        line += of_subtasks(self._subtasks())
        has_run = any(step.outcome.kind != HIT for step in self.outcome.steps)
        saving = self.with_saving(line)
        return f"{saving} by what hit" if has_run and saving != line else saving

    def fields(self) -> dict[str, Any]:
        fields = super().fields()
        fields["timings"]["setup_seconds"] = round(self.setup_seconds, 6)
        return {
            **fields,
            "subtasks": counts_of(self._subtasks()),
            "fork": self._recipe.name or None,
            "timed_out": self.outcome.timed_out,
            "setup": list(map(_step_fields, self.outcome.steps)),
        }

    def _subtasks(self) -> list[SubtaskOutcome]:
        outcomes = (*(step.outcome for step in self.outcome.steps), self.outcome)
        return [subtask for outcome in outcomes for subtask in outcome.subtasks]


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
        "unlayered": sorted(map(os.fsdecode, (*step.installed.changed, *step.installed.unlayered))),
        "seconds": round(step.seconds, 6),
    }
