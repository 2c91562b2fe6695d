"""Runs a step of a setup, and captures what it installed."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from snapcache.backends.copy.files import copy_out
from snapcache.backends.copy.rewriting import rewrite_path
from snapcache.backends.stack import Stack
from snapcache.capture.declared import check_inputs, declared_outputs, observe_inputs
from snapcache.capture.observations import climbed_paths
from snapcache.capture.policy import Policy
from snapcache.capture.survey import Survey
from snapcache.capture.tools import installers
from snapcache.engine.endings import check_end
from snapcache.engine.jobs import job_for, note_end
from snapcache.engine.kind import Run
from snapcache.engine.subtask.performer import SETUP, run_observed
from snapcache.errors import EXIT_OWN_FAILURE
from snapcache.forks.installer_caches import ignored_paths, make_caches, output_root
from snapcache.forks.private_backend import COPY, open_private, own_folders
from snapcache.forks.setup import staleness
from snapcache.forks.setup.git_edits import edits_between
from snapcache.forks.setup.holders import find_holders, holder_of_name
from snapcache.forks.setup.layer_contents import find_outputs, sort_changes
from snapcache.forks.setup.local_builds import withdraw_local_builds
from snapcache.forks.setup.records import store_layer
from snapcache.forks.setup.steps import GIT_CONFIG, GIT_EDITS, Step, stack_of
from snapcache.host.clock import file_clock_after
from snapcache.paths import record_path, some_paths
from snapcache.process.job import Finished, TracingDeniedError
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.outcome import MISS, Outcome
from snapcache.records.record import FILE, Record
from snapcache.records.roots import Roots
from snapcache.records.terms import TERMS, Terms
from snapcache.writing.attributes import user_attributes
from snapcache_store.errors import StoreError
from snapcache_store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.private_backend import Private
    from snapcache.forks.setup.state import SetupState
    from snapcache.records.record import Observation


class Installation(Run):
    """A step that succeeds gets a layer, whether or not it can be stored."""

    _backend: Private
    _policy: Policy

    def __init__(self, setup: SetupState, step: Step, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._setup = setup
        self._step = step
        self._task = task = step.task.with_options(step.task.options.copy())
        task.options.ignore = (*task.options.ignore, *ignored_paths(job_for(task).environment))
        self._declared = list(filter(self._may_be_hidden, declared_outputs(task)))
        hidden = find_outputs(setup.base, {*self._declared, *own_folders(task)})
        self._beneath = stack_of(setup.base, setup.installed(), *self._declared, *hidden)
        earlier = [step.installed for step in setup.steps]
        changed = (p for each in earlier for p in each.changed if not self._beneath.keeps_folder(p))
        self._settled = {*changed, *(path for each in earlier for path in each.made)}
        self._inputs: Sequence[Observation] = ()
        self._inputs_ns = 0
        self._finished = Finished()
        self._held = ExitStack()
        # As in `Sorted`.
        self._layered: Collection[bytes] = ()
        self._written: Sequence[bytes] = ()
        self._terms: Terms | None = None

    def execute(self, untraceable: str) -> None:
        task, outcome = self._task, self.outcome
        untraceable = "--untraced was given" if self._setup.recipe.untraced else untraceable
        make_caches(task)
        try:
            self._setup.layers.prove()
            if outcome.kind == MISS and task.options.inputs:
                self._observe_inputs()
        except (StoreError, OSError) as error:
            outcome.mark_uncached(Reason.CACHE_UNUSABLE, str(error))
        try:
            self._run(is_traced=outcome.kind == MISS and not untraceable, may_trace=not untraceable)
        except TracingDeniedError as error:
            untraceable = f"this host denies tracing: {error}"
            self._run(is_traced=False, may_trace=False)
        if not outcome.status and self._finished.interruption:
            outcome.status = EXIT_OWN_FAILURE
        if not outcome.status:
            self._sort_changes()
        check_end(task, self._finished, is_private=True)
        if untraceable and outcome.kind == MISS and not task.options.inputs:
            raise UncacheableError(Reason.UNTRACED, untraceable)

    def capture(self, store: Store) -> Record:
        record = self._record(store, self._backend, self._finished, self._policy)
        terms, setup, installed = self._settle_layer(), self._setup, self._step.installed
        inputs = [
            setup.base + b"/" + row.path
            for row in record.observations
            if row.kind == FILE and row.path[:1] != b"/"
        ]
        terms.roots = (self._task.workspace, self._task.roots.home)
        terms.name_holder = holder_of_name(
            self._backend.view, self._layered, self._task.roots, installed, inputs
        )
        record.details = {TERMS: terms.stored()}
        if GIT_CONFIG in self._layered and os.path.isfile(setup.base + b"/" + GIT_CONFIG):
            sides = (
                _text_of(folder + b"/" + GIT_CONFIG) for folder in (setup.base, self._backend.view)
            )
            record.details = {**record.details, GIT_EDITS: edits_between(*sides)}
        store_layer(store, self._setup, self._step, record, self._backend.view, self._layered)
        view = self._backend.view + b"/"
        if stripped := sorted(path for path in self._layered if user_attributes(view + path)):
            self._setup.events.warn(
                f"the setup's snapshot leaves out the extended attributes of {some_paths(stripped)}"
            )
        return record

    def deliver(self) -> None:
        step, layered = self._step, self._layered
        if self.outcome.status or step.folder:
            return
        self._settle_layer()
        view = Stack(self._backend.view)
        rest = {child for path in (b"", *layered) for child in view.entries(path)}
        installed = Stack(view.base, (), rest.difference(layered))
        step.folder = self._setup.layers.make_private(partial(copy_out, installed, b""))

    def close(self) -> None:
        self._held.close()

    def _run(self, *, is_traced: bool, may_trace: bool, may_repeat: bool = True) -> None:
        task, setup, recipe = self._task, self._setup, self._setup.recipe.copy()
        recipe.untraced = not may_trace
        self._held.close()
        scratch_parent = task.scratch_parents[0]
        backend = open_private(setup.backend, task, self._beneath, recipe)
        self._held.enter_context(backend)
        self._backend = backend
        self._policy, job = Policy(task, backend.seen_at), job_for(task)
        job.classify = staleness.with_listing_roles(self._policy.classify) if is_traced else None
        with _streams_aside():
            self._finished = run_observed(task, job, backend, self.outcome, SETUP)
        if self._finished.trace and withdraw_local_builds(self._finished.trace) and may_repeat:
            setup.events.notice(
                "uv has used an earlier build of the project, so the step runs again"
            )
            self._run(is_traced=is_traced, may_trace=may_trace, may_repeat=False)
        elif self._has_filled_cache(scratch_parent):
            task.places.is_cache_full = True
            setup.events.warn("the setup has filled the cache's disk, so it runs again on another")
            self._run(is_traced=is_traced, may_trace=may_trace)
        else:
            note_end(task, self._finished, self.outcome)

    def _may_be_hidden(self, output: bytes) -> bool:
        if os.path.basename(output) not in installers.LOCKFILES:
            return True
        self._setup.events.warn(
            f"{os.fsdecode(output)} is no output, since hiding it would drop your pins; "
            "a fork shows what the setup does to it, so leave that --output out"
        )
        return False

    def _has_filled_cache(self, scratch_parent: bytes) -> bool:
        """Whether it failed as the disk that it wrote to ran short, and another has more room."""
        task, finished = self._task, self._finished
        is_on_disk = self._setup.backend == COPY or self._setup.recipe.on_disk
        has_failed = finished.status > 0 and not finished.interruption and not finished.timed_out
        return (
            is_on_disk
            and has_failed
            and not task.places.is_cache_full
            and scratch_parent == task.places.scratch != task.scratch_parents[0]
        )

    def _sort_changes(self) -> None:
        self._step.installed, self._layered, self._written = sort_changes(
            self._backend.differences(), self._beneath, self._declared, self._settled
        )
        self._step.installed.outputs = self._outputs(self._backend, self._finished)

    def _settle_layer(self) -> Terms:
        """Point what names a copy at the workspace. That spoils the files for a survey."""
        if self._terms is None:
            view, seen_at, task = self._backend.view, self._backend.seen_at, self._task
            installed = self._step.installed
            if seen_at != task.workspace:
                find_holders(view, self._layered, Roots(seen_at), installed)
                if binaries := rewrite_path(view, installed.holders, seen_at, task.workspace):
                    self._setup.events.warn(f"{some_paths(binaries)} will keep the path of a copy")
            self._terms = find_holders(view, self._layered, task.roots, installed)
        return self._terms

    def _outputs(self, backend: Private, finished: Finished) -> list[bytes]:
        """One that it only looked for counts too: an old install must not show through."""
        paths = self._beneath.hidden
        if finished.trace:
            paths = [record_path(path, backend.seen_at) for path in finished.trace.touches]
        roots = {output_root(path, self._declared) for path in paths if path[:1] != b"/"}
        return sorted({*roots, *self._step.installed.outputs} - {b""})

    def _record(self, store: Store, backend: Private, finished: Finished, policy: Policy) -> Record:
        task, installed = self._task, self._step.installed
        check_inputs(self._inputs, Disk(task.workspace, store.stat_cache), self._inputs_ns, ())
        observations = list(self._inputs)
        record = Record(argv=task.argv, folder=task.relative_folder, workspace=task.workspace)
        blind: set[bytes] = set()
        if finished.trace:
            settled = (*installed.outputs, *self._settled)
            survey = Survey(
                finished.trace,
                policy,
                store.stat_cache,
                workspace=backend.seen_at,
                view=backend.view,
                started_ns=finished.started_ns,
                left_out=[backend.seen_at + b"/" + path for path in settled],
            )
            observations += staleness.traced_observations(
                survey, task, set(installed.made), set(self._written)
            )
            blind = staleness.blind_writes(survey)
            record.climbed = climbed_paths(survey)
            written = list(filter(os.path.isfile, staleness.outside_writes(survey, task)))
            if written:
                self._setup.events.warn(
                    f"the setup wrote {some_paths(written)}, outside the workspace; no snapshot "
                    "holds that, so it will run again if that goes"
                )
        observations += staleness.own_observations(installed, self._written, self._beneath, blind)
        observations += staleness.archive_observations(self._layered, backend.view, backend.seen_at)
        if path := self._setup.first_edited(self._written):
            raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(path))
        # A snapshot that stands for the workspace is in the key.
        is_fixed = self._setup.base_tree is not None
        record.observations = [row for row in observations if not is_fixed or row.path[:1] == b"/"]
        record.seconds = finished.seconds
        return record

    def _observe_inputs(self) -> None:
        task = self._task.with_options(self._task.options.copy())
        task.options.ignore = (
            *task.options.ignore,
            *(f"**/{os.fsdecode(name)}" for name in installers.OUTPUT_NAMES),
        )
        self._inputs_ns = file_clock_after(time.time_ns())
        with task.places.open_cache() as store:
            disk = Disk(task.workspace, store.stat_cache)
            self._inputs = observe_inputs(task, disk, with_program=False)


def _text_of(path: bytes) -> bytes:
    with open(path, "rb") as file:
        return file.read()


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
