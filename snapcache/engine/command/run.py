"""A real run of a command, in a backend."""

from __future__ import annotations

import os
import time

from snapcache.backends.choice import open_backend
from snapcache.capture.log_writer import LogWriter
from snapcache.capture.tools.programs import Programs
from snapcache.engine.command.key import with_stdin
from snapcache.engine.endings import check_end
from snapcache.engine.jobs import job_for, note_end
from snapcache.engine.kind import Kind, Run
from snapcache.engine.subtask.performer import run_observed
from snapcache.errors import UnavailableError
from snapcache.host.clock import file_clock_after
from snapcache.process.job import Finished, TracingDeniedError
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.key import STDIN_KIND
from snapcache.records.outcome import MISS
from snapcache.records.roots import roots_of
from snapcache.records.subtask_details import HAD_SUBTASKS
from snapcache.records.terms import terms_of
from snapcache.tracing.nesting import DECLARED, EXEMPT, is_observed
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.backends.contract import Backend
    from snapcache.backends.in_place import InPlace
    from snapcache.backends.unwritten import Unwritten
    from snapcache.capture.policy import Policy
    from snapcache.records.outcome import Outcome
    from snapcache.records.record import Observation, Record
    from snapcache.records.task import Options, Task
    from snapcache_store.store import Store


class CommandRun(Run):
    _backend: Backend
    _policy: Policy

    def __init__(self, kind: Kind, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._kind = kind
        self._task = task = kind.task
        self._log = LogWriter(task.scratch_parents)
        self._finished = Finished()
        self._is_open = False
        self._unwritten: Unwritten | None = None
        # The declared inputs as they were before the run, and since when.
        self._declared: Sequence[Observation] = ()
        self._declared_ns = 0

    def execute(self, untraceable: str) -> None:
        options, outcome = self._task.options, self.outcome
        if outcome.reason is Reason.NESTED and not options.ephemeral:
            outcome.backend = "native"  # the outer tracer could not follow a mount
        if outcome.kind != MISS:
            return self._run_plainly()
        if options.outputs:
            from snapcache.capture.declared import declared_outputs

            declared_outputs(self._task)  # refuses a bad one before anything runs
        if not untraceable:
            try:
                return self._run_observed(is_traced=True)
            except TracingDeniedError as error:
                untraceable = f"this host denies tracing: {error}; see `snapcache doctor`"
        if not options.inputs:
            outcome.mark_uncached(Reason.UNTRACED, untraceable)
            return self._run_plainly()
        if outcome.backend == "native":
            # An overlay shows exactly what it changed.
            try:
                outcome.backend = "overlay"
                return self._run_observed(is_traced=False)
            except UnavailableError:
                outcome.backend = "native" if options.outputs else "copy"
        return self._run_observed(is_traced=False)

    def capture(self, store: Store) -> Record:
        from snapcache.capture.run_record import capture

        task, backend, finished = self._task, self._backend, self._finished
        stored = [subtask.record_name for subtask in self.outcome.subtasks if subtask.record_name]
        try:
            record = capture(
                task,
                self._kind.key,
                backend,
                finished,
                self._policy,
                store,
                self._log,
                self._declared,
                self._declared_ns,
                stored,
            )
        except UncacheableError as error:
            raise UncacheableError(_true_reason(task, error), error.detail) from None
        if stored:
            record.details = {**record.details, HAD_SUBTASKS: len(stored)}
        if STDIN_KIND in terms_of(record).streams and (key := with_stdin(self._kind.key)):
            self._kind.use_key(key)
        if backend.view == backend.workspace:
            finished.trace = None  # large, and needed only for a write-back
        return record

    def deliver(self) -> None:
        if self._unwritten:
            from snapcache.engine.command.delivery import deliver

            deliver(self._task, self._backend, self._unwritten, self._finished, self.outcome)

    def close(self) -> None:
        self._log.close()
        self._close_backend()

    def _run_plainly(self) -> None:
        """With its own streams and no observer."""
        self._open_backend(may_trace=self.outcome.reason is not Reason.UNTRACED)
        job = job_for(self._task)
        job.wish = _wish_of(self._task.options) if is_observed() else 0
        self._note_finished(self._backend.run(job))
        note_end(self._task, self._finished, self.outcome)

    def _run_observed(self, *, is_traced: bool) -> None:
        task = self._task
        try:
            self._observe_declared(with_program=not is_traced)
        except (StoreError, OSError) as error:
            self.outcome.mark_uncached(Reason.CACHE_UNUSABLE, str(error))
            self._run_plainly()
            return
        in_place = None
        if is_traced or self.outcome.backend != "native":
            self._open_backend(may_trace=is_traced)
        else:
            in_place = self._open_in_place()
        programs = Programs(task.options, roots_of(self._backend.seen_at, task.environment))
        job = job_for(task)
        job.listener, job.classify = self._log.add, programs.classify if is_traced else None
        job.meanwhile = self._prepare_capture
        place = task.options.fork_backend
        self._note_finished(run_observed(task, job, self._backend, self.outcome, place))
        note_end(task, self._finished, self.outcome)
        check_end(task, self._finished)
        if in_place and in_place.strays:
            raise UncacheableError(Reason.UNDECLARED_WRITE, os.fsdecode(min(in_place.strays)))

    def _prepare_capture(self) -> None:
        from snapcache.capture import policy, run_record  # noqa: F401

        self._policy = policy.Policy(self._task, self._backend.seen_at)

    def _note_finished(self, finished: Finished) -> None:
        self._finished = finished
        if self._unwritten:
            self._unwritten.keep()

    def _observe_declared(self, *, with_program: bool) -> None:
        if self._task.options.inputs:
            from snapcache.capture.declared import observe_inputs

            self._declared_ns = file_clock_after(time.time_ns())
            with self._task.places.open_cache() as store:
                disk = Disk(self._task.workspace, store.stat_cache)
                self._declared = observe_inputs(self._task, disk, with_program=with_program)

    def _open_backend(self, *, may_trace: bool) -> None:
        self._close_backend()
        task = self._task
        if self.outcome.backend != "native" and not task.options.ephemeral:
            from snapcache.backends.stack import Stack
            from snapcache.backends.unwritten import Unwritten

            self._unwritten = Unwritten(
                task.places, self.outcome.backend, Stack(task.workspace), task.scratch_parents
            )
        self._backend = open_backend(
            self.outcome.backend,
            task.workspace,
            task.scratch_parents,
            in_ram=task.options.ephemeral,
            in_fork=bool(task.options.fork_backend),
            may_trace=may_trace,
            home=self._unwritten.home if self._unwritten else b"",
        )
        self._is_open = True
        if self._unwritten:
            self._unwritten.begin(self._backend)

    def _open_in_place(self) -> InPlace:
        from snapcache.backends.in_place import InPlace
        from snapcache.capture.declared import declared_outputs, unwatched_paths

        self._close_backend()
        task = self._task
        self._backend = backend = InPlace(
            task.workspace, declared_outputs(task), unwatched_paths(task)
        )
        self._is_open = True
        return backend

    def _close_backend(self) -> None:
        if self._is_open:
            self._is_open = False
            self._backend.close()
        if self._unwritten:
            self._unwritten.close()
            self._unwritten = None


def _wish_of(options: Options) -> int:
    """Within another snapcache, a command becomes a subtask unless it has rules of its own."""
    if options.no_cache or options.refresh or options.inputs or options.outputs:
        return EXEMPT
    return 0 if options.ephemeral else DECLARED


def _true_reason(task: Task, error: UncacheableError) -> Reason:
    """In `snapcache run -- ls -l >log`, the something else that changed a file is snapcache."""
    if error.reason is Reason.CHANGED_DURING_RUN:
        path = os.path.join(task.workspace, os.fsencode(error.detail))
        if os.path.isfile(path) and any(
            os.path.samestat(os.stat(path), os.fstat(n)) for n in (1, 2)
        ):
            return Reason.SAW_OWN_OUTPUT
    return error.reason
