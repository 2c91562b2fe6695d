"""Runs a step of a setup, and captures what it installed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from snapcache.backends.copy.files import copy_out
from snapcache.backends.copy.rewriting import rewrite_path
from snapcache.backends.stack import Stack
from snapcache.capture.declared import check_inputs, declared_outputs, observe_inputs
from snapcache.capture.observations import climbed_paths
from snapcache.capture.policy import Policy
from snapcache.capture.survey import Survey
from snapcache.engine.command.recording import check_end
from snapcache.engine.jobs import job_for, note_end
from snapcache.errors import EXIT_OWN_FAILURE
from snapcache.forks.installer_caches import ignored_paths, output_root
from snapcache.forks.private_backend import open_private, own_folders
from snapcache.forks.setup import staleness
from snapcache.forks.setup.layer_contents import find_holders, find_outputs, sort_changes
from snapcache.forks.setup.records import explain, store_step
from snapcache.forks.setup.steps import Step, stack_of
from snapcache.host.clock import file_clock_after
from snapcache.paths import record_path, some_paths
from snapcache.process.job import Finished, TracingDeniedError
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.key import Key
from snapcache.records.lookup import Miss
from snapcache.records.outcome import MISS, UNCACHED, Outcome
from snapcache.records.record import Record
from snapcache.records.task import Task
from snapcache_store.errors import StoreError
from snapcache_store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.private_backend import Private
    from snapcache.forks.setup.setup import Setup
    from snapcache.records.record import Observation


def install(setup: Setup, task: Task, key: Key, miss: Miss) -> Step:
    """A step that succeeds has a layer, whether or not it could be stored."""
    task.options.ignore = (*task.options.ignore, *ignored_paths(job_for(task).environment))
    installation = _Installation(setup, task, key)
    installation.prepare(miss)
    try:
        installation.run(traced=installation.outcome.kind == MISS and not setup.recipe.untraced)
    except TracingDeniedError as error:
        installation.untraced = f"this host denies tracing: {error}"
        installation.run(traced=False)
    return installation.step


class _Installation:
    def __init__(self, setup: Setup, task: Task, key: Key) -> None:
        self._setup = setup
        self._task = task
        self._key = key
        self._declared = declared_outputs(task)
        hidden = find_outputs(setup.base, {*self._declared, *own_folders(task)})
        self._beneath = stack_of(setup.base, setup.installed(), *self._declared, *hidden)
        self._made_before = {path for step in setup.steps for path in step.installed.made}
        self._inputs: Sequence[Observation] = ()
        self._inputs_ns = 0
        self._rewritten: Sequence[bytes] = ()
        self.untraced = "--untraced was given"
        self.outcome = Outcome(MISS, setup.backend)
        self.step = Step(task, self.outcome)

    def prepare(self, miss: Miss) -> None:
        """Say why it missed, while the disk still shows that."""
        task, earlier = self._task, self._setup.steps
        if task.options.no_cache:
            return self._give_up(Reason.NO_CACHE, "")
        if earlier and (before := earlier[-1].outcome).kind == UNCACHED and before.reason:
            return self._give_up(before.reason, before.detail)
        try:
            if miss.unusable:
                raise StoreError(miss.unusable)
            self._inputs_ns = file_clock_after(time.time_ns())
            with task.places.open_cache() as store:
                disk = Disk(task.workspace, store.stat_cache)
                self.outcome.reason, self.outcome.detail = explain(
                    store, task, self._key, disk, miss
                )
                self._inputs = self._observe_inputs(disk)
        except (StoreError, OSError) as error:
            self._give_up(Reason.CACHE_UNUSABLE, str(error))
        return None

    def run(self, *, traced: bool) -> None:
        task, setup = self._task, self._setup
        with open_private(setup.backend, task, self._beneath, setup.recipe) as backend:
            policy, job = Policy(task, backend.seen_at), job_for(task)
            job.classify = staleness.with_listing_roles(policy.classify) if traced else None
            with _streams_aside():
                finished = backend.run(job)
            note_end(task, finished, self.outcome)
            try:
                check_end(task, finished)
                if not traced and self.outcome.kind == MISS and not task.options.inputs:
                    raise UncacheableError(Reason.UNTRACED, self.untraced)
            except UncacheableError as error:
                self._give_up(error.reason, error.detail)
            if not self.outcome.status and finished.interruption:
                self.outcome.status = EXIT_OWN_FAILURE
            if not self.outcome.status:
                self._capture(backend, finished, policy)

    def _capture(self, backend: Private, finished: Finished, policy: Policy) -> None:
        task, step = self._task, self.step
        step.installed, layered, self._rewritten = sort_changes(
            backend.differences(), self._beneath, self._declared, self._made_before
        )
        step.installed.outputs = self._outputs(backend, finished)
        record = None
        with self._or_uncached():
            if self.outcome.kind == MISS:
                with task.places.open_cache() as store:
                    record = self._record(store, backend, finished, policy)
        step.installed.holders = find_holders(backend.view, layered, backend.seen_at)
        if backend.seen_at != task.workspace:
            holders = step.installed.holders
            if binaries := rewrite_path(backend.view, holders, backend.seen_at, task.workspace):
                self._setup.events.warn(f"{some_paths(binaries)} will keep the path of a copy")
        with self._or_uncached():
            if record is not None:
                store_step(self._setup, step, self._key, record, backend.view, layered)
        if not step.folder:
            step.folder = self._setup.layers.private_folder()
            view = Stack(backend.view)
            rest = {child for path in (b"", *layered) for child in view.entries(path)} - layered
            copy_out(Stack(backend.view, (), rest), b"", step.folder)

    def _outputs(self, backend: Private, finished: Finished) -> list[bytes]:
        """One that it only looked for counts too: an old install must not show through."""
        paths = self._beneath.hidden
        if finished.trace:
            paths = [record_path(path, backend.seen_at) for path in finished.trace.touches]
        roots = {output_root(path, self._declared) for path in paths if path[:1] != b"/"}
        return sorted({*roots, *self.step.installed.outputs} - {b""})

    def _record(self, store: Store, backend: Private, finished: Finished, policy: Policy) -> Record:
        task, installed = self._task, self.step.installed
        check_inputs(self._inputs, Disk(task.workspace, store.stat_cache), self._inputs_ns, ())
        observations = list(self._inputs)
        record = Record(argv=task.argv, folder=task.relative_folder, workspace=task.workspace)
        if finished.trace:
            settled = (*installed.outputs, *self._made_before)
            survey = Survey(
                finished.trace,
                policy,
                store.stat_cache,
                workspace=backend.seen_at,
                view=backend.view,
                started_ns=finished.started_ns,
                left_out=[backend.seen_at + b"/" + path for path in settled],
            )
            observations += staleness.traced_observations(survey, task, set(installed.made))
            record.climbed = climbed_paths(survey)
            written = list(filter(os.path.isfile, staleness.outside_writes(survey, task)))
            if written:
                self._setup.events.warn(
                    f"the setup wrote {some_paths(written)}, outside the workspace; no snapshot "
                    "holds that, so it will run again if that goes"
                )
        observations += staleness.own_observations(installed, self._rewritten, self._beneath)
        # A snapshot that stands for the workspace is in the key.
        is_fixed = self._setup.base_tree is not None
        record.observations = [row for row in observations if not is_fixed or row[0][:1] == b"/"]
        record.seconds = finished.seconds
        return record

    def _observe_inputs(self, disk: Disk) -> Sequence[Observation]:
        task, options = self._task, self._task.options
        if not options.inputs:
            return ()
        ignored = options.ignore
        options.ignore = (*ignored, "**/node_modules", "**/.venv")
        try:
            return observe_inputs(task, disk, with_program=False)
        finally:
            options.ignore = ignored

    def _give_up(self, reason: Reason, detail: str) -> None:
        self.outcome.kind, self.outcome.reason, self.outcome.detail = UNCACHED, reason, detail
        self.outcome.record_name = b""

    @contextmanager
    def _or_uncached(self) -> Iterator[None]:
        try:
            yield
        except UncacheableError as error:
            self._give_up(error.reason, error.detail)
        except (StoreError, OSError, RecursionError) as error:
            self._give_up(Reason.CACHE_UNUSABLE, str(error))


@contextmanager
def _streams_aside() -> Iterator[None]:
    """Stdin and stdout are the command's alone, so that a cold fork equals a warm one."""
    saved = [(number, os.dup(number), os.get_inheritable(number)) for number in (0, 1)]
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.dup2(2, 1)
    os.close(null)
    try:
        yield
    finally:
        for number, copy, is_inheritable in saved:
            os.dup2(copy, number, inheritable=is_inheritable)
            os.close(copy)
