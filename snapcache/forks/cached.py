"""`fork --cache`: does in a fork what `run` does in a workspace."""

from __future__ import annotations

from snapcache.backends.copy.backend import Copy
from snapcache.engine.jobs import job_for
from snapcache.forks.recipe import Events
from snapcache.reasons import Reason
from snapcache.records.outcome import MISS, Outcome
from snapcache.records.task import Options, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.forks.private_backend import Private


def run_cached(task: Task, backend: Private, events: Events) -> Outcome:
    """The fork has no tracer of its own then: a process can have only one."""
    job = job_for(task)
    job.environment = task.environment
    if isinstance(backend, Copy):
        job = backend.moved(job)
    # The declared paths are the setup's.
    options = {**vars(task.options), "inputs": (), "outputs": (), "in_fork": True}
    inner = Task(
        job.argv,
        Options(**options),
        workspace=backend.seen_at,
        folder=job.folder,
        environment=job.environment,
        places=task.places,
    )
    fields = backend.call(lambda: _fields_of_run(inner, events))
    outcome = Outcome(fields["kind"], backend.name)
    vars(outcome).update(
        fields, backend=backend.name, reason=Reason.__members__.get(fields["reason"])
    )
    if outcome.kind == MISS:
        events.stored(inner, outcome)
    return outcome


def _fields_of_run(task: Task, events: Events) -> dict[str, Any]:
    outcome = events.run_cached(task)
    return {**vars(outcome), "reason": outcome.reason.name if outcome.reason else ""}
