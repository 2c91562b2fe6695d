"""Carries out a plan of `snapcache run`."""

from __future__ import annotations

import time

from snapcache.engine.command.kind import on_any_backend
from snapcache.engine.journal import append_run
from snapcache.plans.result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.events import Events
    from snapcache.engine.pipeline import Pipeline
    from snapcache.plans.plan import Plan
    from snapcache.settings.context import Context


def perform(context: Context, plan: Plan, pipeline: Pipeline, events: Events) -> Result:
    task = plan.task(context)
    # An untraced command with declared inputs runs in an overlay or a copy, whatever was chosen.
    options = task.options
    may_write_back = (options.backend != "native" or options.inputs) and not options.ephemeral
    if may_write_back:
        from snapcache.plans import unwritten

        unwritten.before_writing(task, events)
    outcome = on_any_backend(task, pipeline.perform)
    if may_write_back and not outcome.error:
        unwritten.after_writing_back(task, events)
    seconds = time.monotonic() - context.began
    append_run(task, outcome, seconds, plan.verb)
    return Result(outcome, seconds)
