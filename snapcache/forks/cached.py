"""`fork --cache`: does in a fork what `run` does in a workspace."""

from __future__ import annotations

from snapcache.engine.command.kind import CommandKind
from snapcache.engine.jobs import job_for
from snapcache.records.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.pipeline import Pipeline
    from snapcache.forks.private_backend import Private
    from snapcache.records.outcome import Outcome


def run_cached(task: Task, backend: Private, pipeline: Pipeline, outcome: Outcome) -> None:
    """Fills in `outcome`. The fork has no tracer of its own then: a process can have only one."""
    job = job_for(task)
    job.environment = task.environment
    if hasattr(backend, "moved"):
        job = backend.moved(job)
    options = task.options.copy()
    options.backend, options.fork_backend = "native", backend.name
    inner = Task(
        job.argv,
        options,
        workspace=backend.seen_at,
        folder=job.folder,
        environment=job.environment,
        places=task.places,
    )
    outcome.take_values(backend.call(lambda: pipeline.obtain(CommandKind(inner)).as_values()))
    outcome.backend = backend.name
    pipeline.share(inner, outcome)
