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
    outcome = on_any_backend(task, pipeline.perform)
    seconds = time.monotonic() - context.began
    append_run(task, outcome, seconds, plan.verb)
    return Result(outcome, seconds)
