"""Named forks, whose writes last: making, comparing, applying, cloning and removing them."""

from __future__ import annotations

import os
import time

from snapcache.backends.stack import Stack
from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError, UnsettledError, UsageError, cause_of
from snapcache.forks.named import stacks
from snapcache.forks.named.access import FORKS, ForkAccess
from snapcache.forks.named.base_times import STOPPED, note_listing
from snapcache.forks.names import checked_name
from snapcache.forks.private_backend import OVERLAY
from snapcache.forks.recipe import Recipe
from snapcache.host.clock import file_clock_after
from snapcache.paths import within_any
from snapcache.records.task import Task
from snapcache_store.files import sync_folder
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from snapcache.backends.contract import Difference
    from snapcache.forks.edits import Edit
    from snapcache.forks.git.report import GitChange
    from snapcache.forks.private_backend import Private
    from snapcache.forks.setup.setup import Setup
    from snapcache_store.digest import Digest
    from snapcache_store.store import Store


class NamedFork(ForkAccess):
    def create(
        self,
        setup: Setup,
        listing: Mapping[bytes, int] | None = None,
        more: Mapping[str, object] = {},
    ) -> None:
        """Its layers go into the data store, so that no eviction can take them.

        `listing` is the workspace's, as `list_workspace` gives it. `more` is for its state.
        """
        self._home.clear()
        with self._places.open_data() as store:
            layers = []
            for tree, folder, installed in (each for step in setup.steps for each in step.layers()):
                if tree is None or not _is_named(store, tree):
                    setup.layers.prove()
                    tree = _keep(store, folder, setup.events)
                layers.append((tree, installed.stored()))
            base = setup.base_tree
            if base and not store.blobs.has(base):
                # The snapshot was removed and collected while the setup ran.
                setup.layers.prove()
                base = _keep(store, setup.base, setup.events)
            state = {
                "workspace": setup.task.workspace,
                "backend": setup.backend,
                "setup": setup.recipe.setup,
                "snapshot": setup.recipe.snapshot or None,
                "created": time.time(),
                "base": base,
                "layers": layers,
                "records": [step.outcome.record_name for step in setup.steps],
                **more,
            }
            store.refs.set(self._ref, Ref(trees=stacks.trees_in(state)))
        now_ns = file_clock_after(time.time_ns())
        self._home.save({**state, "since_ns": now_ns, "began_ns": now_ns})
        sync_folder(self._places.named_forks)
        if listing is not None:
            note_listing(self._home.path, listing)

    def check_fits(self, task: Task, recipe: Recipe) -> None:
        state = self._home.state
        remedy = f"choose another name, or `snapcache forks rm {self.name}`"
        if task.workspace != self.workspace:
            where = os.fsdecode(self.workspace)
            raise UsageError(f"fork `{self.name}` belongs to {where}; go there, {remedy}")
        setup = () if recipe.is_default_setup else tuple(recipe.setup)
        for flag, is_other in (
            ("--setup", setup and setup != state["setup"]),
            ("--from", recipe.snapshot and recipe.snapshot != state["snapshot"]),
            ("--backend", recipe.backend and recipe.backend != state["backend"]),
            ("--refresh", task.options.refresh and not recipe.cache),
        ):
            if is_other:
                raise UsageError(
                    f"fork `{self.name}` keeps what it was made from, which {flag} would change; "
                    f"leave that out, {remedy}"
                )
        if recipe.write_back:
            self._check_has_workspace()

    def changes(self) -> list[Edit]:
        from snapcache.forks.edits import edits_of, without_implied
        from snapcache.forks.named.idle_changes import without_idle

        differences = self._differences(self._open())
        edits = edits_of(differences, self.start())
        return without_implied(without_idle(edits, differences, self._home))

    def start(self) -> Stack:
        """What its changes count from. Call after a backend was opened."""
        stack = self._beneath(Events())
        layers = (*stack.layers, *self._held(stacks.APPLIED))
        return self.git.pins.over(Stack(stack.base, layers, stack.hidden))

    def changes_with_git(self) -> tuple[list[Edit], list[GitChange]]:
        """As `changes`, but git's files are told as commits and refs."""
        from snapcache.forks.edits import edits_of, without_implied
        from snapcache.forks.git.transfer import git_changes

        differences = self._differences(self._open())
        files, in_git = git_changes(self.git, differences)
        return without_implied(edits_of(files, self.start())), in_git

    def has_anything_to_apply(self) -> bool:
        from snapcache.forks.named.kept_changes import outputs_of

        edits, in_git = self.changes_with_git()
        outputs = outputs_of(self._home, self._beneath(Events()))
        return bool(in_git) or any(not within_any(path, outputs) for _, path in edits)

    def settle_cut_write(self, warn: Callable[[str], None]) -> None:
        """Call before `apply`, and before `changes` if they are to tell what that will do."""
        from snapcache.writing.errors import WriteError
        from snapcache.writing.transaction import settle_cut_write

        try:
            settle_cut_write(self._places, self.workspace, warn)
        except WriteError as error:
            raise self._advising(error) from error

    def apply(self, warn: Callable[[str], None]) -> list[bytes]:
        """Move its changes to the workspace. Returns the output folders that were left out.

        A fork of unwritten changes is then removed.
        """
        from snapcache.forks.git.program import GitError
        from snapcache.writing.errors import WriteError
        from snapcache.writing.held_signals import HeldSignals

        self._check_has_workspace()
        is_unwritten = self.is_unwritten
        with HeldSignals():
            try:
                skipped = self._write(self._open(), warn)
            except UnsettledError:
                if is_unwritten:
                    self.remove()
                raise
            except (WriteError, GitError) as error:
                raise self._advising(error) from error
            except OSError as error:
                raise self._advising(WriteError(cause_of(error), "")) from error
            if is_unwritten:
                self.remove()
        return skipped

    def staleness(self, environment: Mapping[bytes, bytes]) -> str:
        """Why its setup would run again in a new fork. Empty if it would not, or none can say."""
        from snapcache.forks.setup.setup import first_failure

        return first_failure(self._places, self.workspace, self._home.state["records"], environment)

    def commit(
        self,
        name: str,
        progress: Callable[[int], None] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> dict[str, Any]:
        """Save all that the fork shows as a named snapshot."""
        from snapcache.forks.snapshots import catalog

        checked_name(name, "snapshot")
        folder = self.shown_folder()
        return catalog.save(self._places, name, folder, progress, source=self.workspace, warn=warn)

    def shown_folder(self) -> bytes:
        """All that it shows, as that would be in the workspace, until the next call."""
        from snapcache.backends.copy.backend import Copy
        from snapcache.forks.git.detached import restore_links

        self._check_is_whole()
        self._beneath(Events())
        self.layers(Events()).prove()
        backend = self._open()
        backend.call(lambda: None)
        folder = backend.moved_back() if isinstance(backend, Copy) else backend.view
        if self.git.copies:
            self.git.copies.restore_links(folder)
            restore_links(backend.view, folder)
        return folder

    def clone(self, name: str) -> None:
        from snapcache.forks.named.kept_changes import clone_changes

        with NamedFork(self._places, name, may_be_new=True) as twin:
            if twin.exists:
                raise UsageError(f"there is a fork `{name}` already; choose another name")
            twin._home.clear()
            clone_changes(self._home, twin._home)
            with self._places.open_data() as store:
                store.refs.set(twin._ref, store.refs.get(self._ref) or Ref())
            twin._home.save({**self._home.state, "created": time.time()})

    def remove(self) -> None:
        self._leave()
        has_ref = not self._home.is_unwritten
        self._home.clear()
        if has_ref:
            with self._places.open_data() as store:
                store.refs.delete([*self.marks.names(store), self._ref])

    def _advising(self, error: SnapcacheError) -> SnapcacheError:
        from snapcache.backends.unwritten import kept_in_fork

        if self.is_sandbox:
            return SnapcacheError(f"{error}; let the sandbox come to rest, and call `apply` again")
        return kept_in_fork(error, self.name)

    def _write(self, backend: Private, warn: Callable[[str], None]) -> list[bytes]:
        """An overlay drops what it has applied, unless a mount or a checkpoint may rest on that."""
        from snapcache.forks.named import kept_changes

        beneath, differences = self._beneath(Events()), self._differences(backend)
        if self.is_frozen:
            from snapcache.forks.named.frozen import apply_frozen

            own = [*self._held(stacks.FROZEN)[1:], *self._held(stacks.APPLIED)]
            with self._places.open_data() as store:
                return apply_frozen(
                    store,
                    self.name,
                    differences,
                    (own, beneath),
                    self.git,
                    warn,
                    lambda applied: self.update(store, {stacks.APPLIED: [applied]}),
                )
        if backend.name == OVERLAY and not self.is_unwritten:
            self.git.keeps_state = self.is_sandbox or stacks.SEALED in self.state
            if not self.is_sandbox:
                with self._places.open_data() as store:
                    store.refs.delete(self.marks.names(store))
        return kept_changes.move_to_workspace(
            self._home,
            backend,
            differences,
            beneath,
            self.git,
            warn,
            settles_conflicts=self.is_sandbox,
        )

    def _differences(self, backend: Private) -> list[Difference]:
        differences = backend.differences()
        if applied := self._held(stacks.APPLIED):
            from snapcache.forks.named.frozen import with_undone

            return with_undone(differences, applied, self._beneath(Events()))
        if STOPPED in self.state and backend.name == OVERLAY and not self.is_frozen:
            from snapcache.forks.named.idle_changes import without_unseen

            return without_unseen(differences, self._home, self._beneath(Events()))
        return differences

    def _check_has_workspace(self) -> None:
        if self._home.state["base"]:
            raise UsageError(
                f"fork `{self.name}` was made from a snapshot, not from the workspace; "
                "use `snapcache forks commit`, then `snapcache snapshot restore`"
            )


def _is_named(data: Store, tree: Digest) -> bool:
    """Whether another fork keeps this tree, and so all of it is there."""
    refs = (data.refs.get(name) for name, _ in data.refs.last_uses(FORKS))
    return any(ref is not None and tree in ref.trees for ref in refs)


def _keep(data: Store, layer: bytes, events: Events) -> Digest:
    from snapcache_store.folders import save_folder

    with events.progress("keeping the setup") as advance:
        return save_folder(data, layer, progress=advance)
