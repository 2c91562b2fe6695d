"""A fork: its setup, then one command in a private view of the result."""

from __future__ import annotations

import os

from snapcache.backends.stack import Stack
from snapcache.engine.jobs import job_for, note_end
from snapcache.engine.pipeline import Pipeline
from snapcache.errors import SnapcacheError, UnavailableError, UsageError
from snapcache.forks.git.view import GitView
from snapcache.forks.installer_caches import read_only_host_for
from snapcache.forks.private_backend import COPY, OVERLAY, open_private, own_folders
from snapcache.forks.setup.layers import Layers
from snapcache.forks.setup.preparation import adjusted, checked_recipe
from snapcache.forks.setup.setup import Setup
from snapcache.forks.setup.steps import stack_of
from snapcache.host import lacks
from snapcache.paths import some_paths
from snapcache.records.outcome import HIT, UNCACHED, Outcome
from snapcache.records.task import OWN_NETWORK, Options, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.backends.unwritten import Unwritten
    from snapcache.engine.events import Events
    from snapcache.forks.named.fork import NamedFork
    from snapcache.forks.private_backend import Private
    from snapcache.forks.recipe import Recipe
    from snapcache.forks.setup.steps import Step


class ForkOutcome(Outcome):
    """Its kind and reason are those of the first step that missed; with --cache, the command's."""

    def __init__(self, backend: str, steps: Sequence[Step], note: str) -> None:
        missed = [step.outcome for step in steps if step.outcome.kind != HIT]
        first = next((one for one in missed if one.kind == UNCACHED), missed[0] if missed else None)
        super().__init__(HIT if steps else UNCACHED, backend)
        if first:
            self.kind, self.reason, self.detail = first.kind, first.reason, first.detail
        if steps:
            self.record_name = steps[-1].outcome.record_name
        self.steps = steps
        self.timed_out = False
        # What came of the setup, in words; and whether the rest is about the command instead.
        self.of_setup = note or (
            f"the setup ran: {first.sentence}" if first else "the setup was forked"
        )
        self.is_of_command = False
        self._note = note

    @property
    def sentence(self) -> str:
        has_note = self._note and not self.reason and not self.is_of_command
        return self._note if has_note else super().sentence


class Fork:
    """Use it in a `with` block, on the main thread of a process with no others."""

    def __init__(
        self, task: Task, recipe: Recipe, events: Events, pipeline: Pipeline | None = None
    ) -> None:
        recipe = checked_recipe(recipe, task)
        self._task = adjusted(task, task.options.copy(), recipe)
        self._setup_task = adjusted(task, Options.from_stored(recipe.setup_options), recipe)
        self._pipeline = pipeline or Pipeline()
        self._recipe = recipe
        self._events = events
        self.layers = Layers(task, events)
        self._named: NamedFork | None = None
        self._git: GitView | None = None
        # Holds the changes of an unnamed fork that writes back.
        self._unwritten: Unwritten | None = None
        # Where the command ran, once it has.
        self.backend: Private | None = None

    def __enter__(self) -> Fork:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_backend()
        if self._named:
            self._named.close()
        self.layers.close()
        self._pipeline.has_cache_grown |= self.layers.has_unpacked

    def run(self) -> ForkOutcome:
        """With no command it only prepares."""
        recipe = self._recipe
        if recipe.name:
            from snapcache.forks.named.fork import NamedFork

            self._named = named = NamedFork(self._task.places, recipe.name, may_be_new=True)
            if named.exists:
                named.check_fits(self._task, recipe)
                if cause := named.staleness(self._task.environment):
                    self._events.warn(f"{cause}, but fork `{recipe.name}` keeps its first install")
                note = f"fork `{recipe.name}` was entered again"
                outcome = ForkOutcome(named.backend_name, (), note)
                outcome.kind = HIT
                self._run_command(outcome)
                return outcome
        if recipe.backend or not (cause := lacks.recall(self._task.places.cache, lacks.OVERLAY)):
            try:
                return self._run_on(recipe.backend or OVERLAY)
            except UnavailableError as error:
                from snapcache.backends.overlay.denial import note_denial

                if self._named:
                    self._named.remove()
                if recipe.backend:
                    raise
                self._close_backend()
                note_denial(self._task.places, self._task.workspace, error)
                cause = str(error)
        self._events.warn(
            f"{cause.partition(';')[0]}, so the copy backend stands in: the workspace is "
            "at another path, and the host is not read-only; run `snapcache doctor`"
        )
        return self._run_on(COPY)

    def _run_on(self, backend: str) -> ForkOutcome:
        task, recipe = self._task, self._recipe
        setup = Setup(self._setup_task, recipe, self._events, self.layers, backend, self._pipeline)
        is_ready = setup.perform()
        note = "" if recipe.setup else _without_setup(task, recipe)
        outcome = ForkOutcome(backend, setup.steps, note)
        if not is_ready:
            failed = setup.steps[-1].outcome
            outcome.status, outcome.error = failed.status, failed.error
            outcome.reason, outcome.detail = failed.reason, failed.detail
            outcome.timed_out = failed.reason is not None and failed.reason.name == "TIMED_OUT"
            return outcome
        stack = stack_of(setup.base, setup.installed())
        if task.folder != task.workspace and not stack.find(task.relative_folder):
            raise UsageError(
                f"the fork has no {os.fsdecode(task.relative_folder)} to run in; "
                "start it from the top of the workspace"
            )
        if recipe.materialize:
            from snapcache.forks.setup.materialize import materialize

            outcome.files_restored = materialize(setup)
        elif recipe.write_back or self._named:
            setup.changed_paths()  # they are the base against which conflicts are decided
        if self._named:
            from snapcache.forks.named.access import PRIVATE_NETWORK

            more = {PRIVATE_NETWORK: bool(task.options.network)}
            self._named.create(setup, None if recipe.snapshot else self._listing(stack), more)
        elif recipe.materialize and not task.argv:
            return outcome
        else:
            self._open_unnamed(backend, stack)
        self._run_command(outcome)
        return outcome

    def _listing(self, stack: Stack) -> dict[bytes, int]:
        from snapcache.backends.host_edits import list_workspace

        return list_workspace(self._task.workspace, {*stack.hidden, *own_folders(self._task)})

    def _open_unnamed(self, backend: str, stack: Stack) -> None:
        task, recipe, home = self._task, self._recipe, b""
        if recipe.write_back:
            from snapcache.backends.unwritten import Unwritten

            self._unwritten = Unwritten(
                task.places,
                backend,
                stack,
                task.scratch_parents,
                listing=self._listing(stack),
                outputs=() if recipe.materialize else stack.hidden,
            )
            home = self._unwritten.home
        read_only_host = (
            read_only_host_for(task, with_cache=recipe.cache) if backend == OVERLAY else None
        )
        self._git = GitView(task, stack, is_copy=backend == COPY, home=home)
        self._git.pin(comes_back=recipe.write_back)
        self.backend = open_private(
            backend,
            task,
            stack,
            recipe,
            read_only_host=read_only_host,
            home=home,
            volatile=True,
            git=self._git,
        )
        if self._unwritten:
            self._unwritten.begin(self.backend)

    def _run_command(self, outcome: ForkOutcome) -> None:
        task, recipe = self._task, self._recipe
        if self._named:
            if self._named.has_private_network:
                task.options.network = OWN_NETWORK
            self.backend = self._named.enter(task.environment, recipe, task.options, self._events)
        backend = self.backend
        assert backend is not None
        if git := self._named.git if self._named else self._git:
            task.environment = {**git.variables(), **task.environment}
        if unmoved := getattr(backend, "unmoved", ()):
            self._events.warn(f"{some_paths(unmoved)} will keep the path of the workspace")
        if not task.argv:
            backend.call(lambda: None)
            return
        if recipe.cache:
            from snapcache.forks.cached import run_cached

            run_cached(task, backend, self._pipeline, outcome)
            outcome.is_of_command = True
            outcome.timed_out = outcome.reason is not None and outcome.reason.name == "TIMED_OUT"
        else:
            finished = backend.run(job_for(task))
            note_end(task, finished, outcome)
            outcome.timed_out = finished.timed_out
            if finished.leftover:
                self._events.warn(f"the fork has ended, and with it {finished.leftover}")
        if self._unwritten:
            self._unwritten.keep()
        if outcome.status > 0:
            (self._named.layers(self._events) if self._named else self.layers).warn_of_damage()
        if recipe.write_back:
            self._write_back(backend, outcome)
        elif self._named:
            self._named.note_bases()

    def _write_back(self, backend: Private, outcome: Outcome) -> None:
        from functools import partial

        from snapcache.forks.apply import apply_changes
        from snapcache.forks.git.write_back import bringing_back, keep_for_later

        unwritten, warn = self._unwritten, self._events.warn
        try:
            if self._named:
                skipped = self._named.apply(warn)
            else:
                assert unwritten is not None
                assert self._git is not None
                unwritten.save_gits = partial(keep_for_later, self._git)
                with (
                    unwritten.writing(backend) as differences,
                    bringing_back(self._git, differences, "write-back") as files,
                ):
                    skipped = apply_changes(
                        files, unwritten.baseline, unwritten.outputs, self._task.places, warn
                    )
        except SnapcacheError as error:
            outcome.error, outcome.status = str(error), error.exit_code
            return
        finally:
            git = self._named.git if self._named else self._git
            for note in git.notes if git else ():
                self._events.warn(note)
        if skipped:
            self._events.warn(
                f"changes in {some_paths(skipped)} were not written back, as the setup made that; "
                "add --materialize to have it all"
            )

    def _close_backend(self) -> None:
        if self.backend and not self._named:
            self.backend.close()
        if self._git:
            self._git.close()
        if self._unwritten:
            self._unwritten.close()
        self.backend = self._git = self._unwritten = None


def _without_setup(task: Task, recipe: Recipe) -> str:
    from snapcache.forks.setup.suggestion import suggestions

    try:
        found = [] if recipe.snapshot else suggestions(task.folder, task.workspace)[1]
    except UsageError:
        found = []
    hints = " and ".join(f"{step.lockfile} suggests `{step.line}`" for step in found)
    return "there is no setup to cache" + (f"; {hints}, which --setup auto runs" if found else "")
