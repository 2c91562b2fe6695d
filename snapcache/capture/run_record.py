"""Makes the record of a finished run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from snapcache.backends.contract import Backend
from snapcache.capture.changes import check_changes, store_changes
from snapcache.capture.declared import check_inputs, declared_outputs
from snapcache.capture.log_writer import LogWriter
from snapcache.capture.observations import climbed_paths, observations_of
from snapcache.capture.old_outputs import settle_old_outputs
from snapcache.capture.policy import Policy
from snapcache.capture.run_terms import compiler_terms, complete_terms, streams_used
from snapcache.capture.stale_caches import check_caches
from snapcache.capture.survey import Survey
from snapcache.capture.time_orders import orders_of
from snapcache.capture.untraced import trace_from_differences
from snapcache.paths import is_within
from snapcache.process.descriptors import input_files
from snapcache.process.job import Finished
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.contents import log_of
from snapcache.records.disk import Disk
from snapcache.records.key import WIDTHS, Key, descriptor_name
from snapcache.records.record import Record
from snapcache.records.task import Task
from snapcache.records.terms import TERMS
from snapcache_store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.capture.outside_writes import Leak
    from snapcache.records.record import Observation


def capture(
    task: Task,
    key: Key,
    backend: Backend,
    finished: Finished,
    policy: Policy,
    store: Store,
    log: LogWriter,
    declared: Sequence[Observation] = (),
    declared_ns: int = 0,
    subtask_records: Iterable[bytes] = (),
    *,
    is_subtask: bool = False,
) -> Record:
    """Stores its blobs. `declared` was observed before the run, from `declared_ns` on.

    Raises UncacheableError.
    """
    outputs = declared_outputs(task)
    streams = {} if is_subtask else streams_used(task, key, finished.trace)
    files_read = [n for n in input_files() if descriptor_name(n) in streams]
    _check_input_files(files_read, finished)
    survey = Survey(
        finished.trace or trace_from_differences(backend),
        policy,
        store.stat_cache,
        workspace=backend.seen_at,
        view=backend.view,
        started_ns=finished.started_ns,
        left_out=[os.path.join(backend.seen_at, output) for output in outputs],
    )
    leaks = _drop_leaks(survey, task)
    check_changes(survey, task.environment)
    check_caches(survey, task.workspace)
    terms = compiler_terms(survey, task, is_subtask=is_subtask)
    settle_old_outputs(survey, task)
    own_writes = {survey.name(path) for path in survey.left} if declared else set()
    check_inputs(declared, Disk(task.workspace, store.stat_cache), declared_ns, own_writes)
    with store.blobs.writer() as writer:
        refs = filter(None, map(store.refs.get, subtask_records))
        writer.fresh = {digest for ref in refs for digest in ref.blobs}
        writer.is_urgent = is_subtask  # its build is waiting
        changes = store_changes(survey, backend, writer)
        log_digest, log_size = log.save(writer)
    record = Record(
        argv=task.argv,
        folder=task.relative_folder,
        workspace=backend.seen_at,
        seconds=finished.seconds,
        observations=[*declared, *observations_of(survey)],
        orders=orders_of(survey, task),
        climbed=climbed_paths(survey),
        changes=changes,
        outputs=outputs,
        log=log_digest,
        log_size=log_size,
        offsets=[(number, os.lseek(number, 0, os.SEEK_CUR)) for number in files_read],
    )
    if leaks:
        from snapcache.capture.outside_writes import check_leaks

        check_leaks(leaks, record, store.blobs)
    if log_size and key.streams.keys() & WIDTHS:
        from snapcache.capture.terminal_queries import has_query

        if has_query(log_of(record, store.blobs)):
            raise UncacheableError(Reason.ASKED_TERMINAL)
    complete_terms(terms, task, key, survey, record, store.blobs)
    terms.streams = streams
    record.details = {TERMS: terms.stored()}
    return record


def _drop_leaks(survey: Survey, task: Task) -> list[Leak]:
    if task.options.strict or all(is_within(path, survey.workspace) for path in survey.left):
        return []
    from snapcache.capture.outside_writes import drop_leaks

    return drop_leaks(survey, task)


def _check_input_files(numbers: Iterable[int], finished: Finished) -> None:
    for number in numbers:
        if os.fstat(number).st_ctime_ns >= finished.started_ns:
            raise UncacheableError(Reason.CHANGED_DURING_RUN, f"the file on descriptor {number}")
