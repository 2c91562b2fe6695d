"""A miss: runs the command in a backend, and stores a record if the run allows it."""

from __future__ import annotations

import os
import time

from snapcache.backends.choice import open_backend
from snapcache.backends.contract import Backend
from snapcache.capture.declared import observe_inputs
from snapcache.capture.log_writer import LogWriter
from snapcache.capture.policy import Policy
from snapcache.capture.untraced import remember_untraceable
from snapcache.engine.jobs import job_for, note_end
from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.host.clock import file_clock_after
from snapcache.host.signals import signal
from snapcache.paths import record_path
from snapcache.process import launch
from snapcache.process.job import Finished, TracingDeniedError
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.key import Key
from snapcache.records.outcome import MISS, UNCACHED, Outcome
from snapcache.records.storage import drop_record, save_record
from snapcache.records.task import Task
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.records.record import Observation


def run_uncached(task: Task, reason: Reason, detail: str = "") -> Outcome:
    """Run the command with its own streams and no observer."""
    outcome = Outcome(UNCACHED, task.options.backend, reason, detail)
    with _open(task, task.options.backend, may_trace=reason is not Reason.UNTRACED) as backend:
        finished = backend.run(job_for(task))
        note_end(task, finished, outcome)
        _write_back(task, backend, finished, outcome)
    return outcome


def run_and_record(task: Task, key: Key, reason: Reason, detail: str, untraced: str) -> Outcome:
    """`reason` is why it missed. `untraced` is why it can't be traced, if that is known."""

    def record(backend: str, *, is_traced: bool) -> Outcome:
        return _record(task, key, Outcome(MISS, backend, reason, detail), is_traced=is_traced)

    if not untraced:
        try:
            return record(task.options.backend, is_traced=True)
        except TracingDeniedError as error:
            untraced = f"this host denies tracing: {error}; see `snapcache doctor`"
    if not task.options.inputs:
        return run_uncached(task, Reason.UNTRACED, untraced)
    if task.options.backend != "native":
        return record(task.options.backend, is_traced=False)
    # In place, nothing would show what it changed.
    try:
        return record("overlay", is_traced=False)
    except UnavailableError:
        return record("copy", is_traced=False)


def check_end(task: Task, finished: Finished) -> None:
    """Raises UncacheableError unless the run ended well and was seen whole."""
    doubts = finished.trace.doubts if finished.trace else {}
    if Reason.UNTRACEABLE.name in doubts:
        raise UncacheableError(Reason.UNTRACEABLE, doubts[Reason.UNTRACEABLE.name])
    if finished.start_errno:
        failure = launch.describe_failure(task.argv[0], finished.start_errno)
        raise UncacheableError(Reason.NOT_STARTED, failure)
    if finished.timed_out:
        raise UncacheableError(Reason.TIMED_OUT, f"{task.options.timeout:g} s")
    if finished.interruption:
        raise UncacheableError(Reason.INTERRUPTED, finished.interruption)
    if finished.status:
        raise UncacheableError(Reason.FAILED, _describe_status(finished.status))
    if finished.leftover:
        raise UncacheableError(Reason.LEFTOVER, finished.leftover)
    for name, detail in doubts.items():
        if name != Reason.NETWORK.name or not task.options.allow_network:
            if name == Reason.NETWORK.name and b"npm" in b" ".join(task.argv):
                detail += (
                    ", perhaps for npm's update check (`npm config set update-notifier false`)"
                )
            raise UncacheableError(Reason[name], detail)


def _record(task: Task, key: Key, outcome: Outcome, *, is_traced: bool) -> Outcome:
    log = LogWriter(task.scratch_parents)
    try:
        declared_ns, declared = _observe_declared(task, with_program=not is_traced)
    except (StoreError, OSError) as error:
        return run_uncached(task, Reason.CACHE_UNUSABLE, str(error))
    with _open(task, outcome.backend, may_trace=is_traced) as backend:
        policy = Policy(task, backend.seen_at)
        job = job_for(task)
        job.listener, job.classify = log.add, policy.classify if is_traced else None
        job.meanwhile = lambda: __import__("snapcache.capture.run_record")
        finished = backend.run(job)
        from snapcache.capture.run_record import capture

        note_end(task, finished, outcome)
        try:
            check_end(task, finished)
            with task.places.open_cache() as store:
                record = capture(task, backend, finished, policy, store, log, declared, declared_ns)
                if backend.view == backend.workspace:
                    finished.trace = None  # large, and needed only for a write-back
                outcome.record_name = save_record(store, key, record)
        except UncacheableError as error:
            outcome.mark_uncached(_true_reason(task, error), error.detail)
        except (StoreError, OSError, RecursionError) as error:
            outcome.mark_uncached(Reason.CACHE_UNUSABLE, str(error))
        finally:
            log.close()
            _write_back(task, backend, finished, outcome)
    _tidy(task, key, outcome)
    return outcome


def _true_reason(task: Task, error: UncacheableError) -> Reason:
    """In `snapcache run -- ls -l >log`, the something else that changed a file is snapcache."""
    if error.reason is Reason.CHANGED_DURING_RUN:
        path = os.path.join(task.workspace, os.fsencode(error.detail))
        if os.path.isfile(path) and any(
            os.path.samestat(os.stat(path), os.fstat(n)) for n in (1, 2)
        ):
            return Reason.SAW_OWN_OUTPUT
    return error.reason


def _observe_declared(task: Task, *, with_program: bool) -> tuple[int, Sequence[Observation]]:
    if not task.options.inputs:
        return 0, ()
    since_ns = file_clock_after(time.time_ns())
    with task.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        return since_ns, observe_inputs(task, disk, with_program=with_program)


def _open(task: Task, name: str, *, may_trace: bool) -> Backend:
    options = task.options
    return open_backend(
        name,
        task.workspace,
        task.scratch_parents,
        in_ram=options.ephemeral,
        in_fork=options.in_fork,
        may_trace=may_trace,
    )


def _write_back(task: Task, backend: Backend, finished: Finished, outcome: Outcome) -> None:
    if task.options.ephemeral or backend.view == backend.workspace:
        return
    from snapcache.backends.write_back import write_back
    from snapcache.capture.changes import is_written_in_place

    touches = finished.trace.touches.values() if finished.trace else ()
    in_place = {record_path(t.path, backend.seen_at) for t in touches if is_written_in_place(t)}
    try:
        write_back(backend.differences(), task.workspace, finished.forked_ns, in_place)
    except SnapcacheError as error:
        outcome.error, outcome.status = str(error), error.exit_code
        outcome.mark_uncached(Reason.CHANGED_DURING_RUN, "an output")


def _tidy(task: Task, key: Key, outcome: Outcome) -> None:
    is_withdrawn = outcome.record_name and outcome.kind == UNCACHED
    if not is_withdrawn and outcome.reason is not Reason.UNTRACEABLE:
        return
    try:
        with task.places.open_cache() as store:
            if is_withdrawn:
                drop_record(store, outcome.record_name)
            else:
                remember_untraceable(store, key, outcome.detail)
    except StoreError as error:
        outcome.warning = Reason.CACHE_UNUSABLE.sentence(str(error))
    outcome.record_name = b""


def _describe_status(status: int) -> str:
    return (
        f"exit code {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"
    )
