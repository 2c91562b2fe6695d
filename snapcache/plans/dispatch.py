"""Takes a plan of any verb through the pipeline."""

from __future__ import annotations

from snapcache.engine.pipeline import Pipeline
from snapcache.plans.services import PlanServices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.engine.events import Events
    from snapcache.plans.plan import Plan
    from snapcache.plans.result import Result
    from snapcache.settings.context import Context


def carry_out(context: Context, plan: Plan, events: Events, tell: Callable[[Result], None]) -> int:
    """`tell` is called before the cache is collected. Returns the exit status."""
    for path, flag in ((plan.report, "--report"), (plan.trace, "--trace")):
        if path is not None:
            from snapcache.plans import report_file

            report_file.check_report_path(path, flag)
    pipeline = Pipeline(PlanServices(context, plan))
    # Each verb has a module of its name, and a hit loads only its own.
    verb = __import__(f"snapcache.plans.{plan.verb}", fromlist=["perform"])
    result: Result = verb.perform(context, plan, pipeline, events)
    tell(result)
    if plan.report is not None:
        report_file.write_report(plan.report, result.fields())
    if plan.trace is not None:
        from snapcache.plans.timeline import timeline_of

        report_file.write_report(plan.trace, timeline_of(plan.argv, result, context.began))
    pipeline.collect()
    return result.outcome.status
