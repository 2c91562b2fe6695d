"""Makes the record of a finished run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from snapcache.backends.contract import Backend, Finished
from snapcache.tasks.changes import check_changes, store_changes
from snapcache.tasks.declared import check_inputs, declared_outputs
from snapcache.tasks.disk import Disk
from snapcache.tasks.key import input_files
from snapcache.tasks.log import LogWriter
from snapcache.tasks.observing import climbed_paths, observations_of
from snapcache.tasks.ordering import orders_of
from snapcache.tasks.policy import Policy
from snapcache.tasks.record import Record
from snapcache.tasks.survey import Survey
from snapcache.tasks.task import Task
from snapcache.tasks.untraced import trace_from_differences
from snapcache_store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tasks.record import Observation


def capture(
    task: Task,
    backend: Backend,
    finished: Finished,
    policy: Policy,
    store: Store,
    log: LogWriter,
    declared: Sequence[Observation],
    declared_ns: int,
) -> Record:
    """Stores its blobs. `declared` was observed before the run, from `declared_ns` on.

    Raises UncacheableError.
    """
    outputs = declared_outputs(task)
    survey = Survey(
        finished.trace or trace_from_differences(backend),
        policy,
        store.stat_cache,
        workspace=backend.seen_at,
        view=backend.view,
        started_ns=finished.started_ns,
        left_out=[os.path.join(backend.seen_at, output) for output in outputs],
    )
    check_changes(survey)
    own_writes = {survey.name(path) for path in survey.left} if declared else set()
    check_inputs(declared, Disk(task.workspace, store.stat_cache), declared_ns, own_writes)
    with store.blobs.writer() as writer:
        changes = store_changes(survey, backend, writer)
        log_digest, log_size = log.save(writer)
    return Record(
        argv=task.argv,
        folder=task.relative_folder,
        workspace=backend.seen_at,
        seconds=finished.seconds,
        observations=[*declared, *observations_of(survey)],
        orders=orders_of(survey),
        climbed=climbed_paths(survey),
        changes=changes,
        outputs=outputs,
        log=log_digest,
        log_size=log_size,
        offsets=[(number, os.lseek(number, 0, os.SEEK_CUR)) for number in input_files()],
    )
