"""Named forks, whose writes last."""

from __future__ import annotations

import os
import time

from snapcache.backends.stack import Layer, Stack
from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError, UnsettledError, UsageError
from snapcache.forks.git.view import GitView
from snapcache.forks.installer_caches import read_only_host_for
from snapcache.forks.named import stacks
from snapcache.forks.named.base_times import STOPPED, BaseTimes, note_listing
from snapcache.forks.named.home import Home
from snapcache.forks.names import checked_name
from snapcache.forks.private_backend import OVERLAY, open_private
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.layers import Layers
from snapcache.host.clock import file_clock_after
from snapcache.paths import within_any
from snapcache.records.task import Options, Task
from snapcache_store.files import sync_folder
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from snapcache.backends.contract import Difference
    from snapcache.forks.checkpoints.marks import Marks
    from snapcache.forks.edits import Edit
    from snapcache.forks.git.report import GitChange
    from snapcache.forks.private_backend import Private
    from snapcache.forks.setup.setup import Setup
    from snapcache.places import Places
    from snapcache_store.digest import Digest
    from snapcache_store.store import Store

FORKS = b"fork/"
# In its state: whether its commands have a network of their own.
PRIVATE_NETWORK = "private_network"


class NamedFork:
    """Nobody else can use the fork until this is closed."""

    def __init__(self, places: Places, name: str, *, may_be_new: bool = False) -> None:
        self.name = name
        self._places = places
        self._home = Home(places, name, may_be_new=may_be_new)
        self._layers: Layers | None = None
        self._backend: Private | None = None
        self._git: GitView | None = None
        # What `enter` has shown, if bases are to be noted from it.
        self._stack: Stack | None = None
        self._ref = FORKS + name.encode()
        # A sandbox's overlay stays in use after `enter`. See `ReadOnlyHost` for the other.
        self.is_sandbox = False
        self.lasting_ram = b""

    def __enter__(self) -> NamedFork:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._leave()
        if self._layers:
            self._layers.close()
        self._home.close()

    @property
    def exists(self) -> bool:
        return self._home.exists

    @property
    def folder(self) -> bytes:
        return self._home.path

    @property
    def state(self) -> Mapping[str, Any]:
        return self._home.state

    @property
    def is_frozen(self) -> bool:
        return stacks.FROZEN in self.state

    @property
    def has_private_network(self) -> bool:
        return bool(self.state.get(PRIVATE_NETWORK))

    @property
    def marks(self) -> Marks:
        from snapcache.forks.checkpoints.marks import Marks

        return Marks(self._ref)

    @property
    def backend_name(self) -> str:
        return str(self._home.state["backend"])

    @property
    def workspace(self) -> bytes:
        return bytes(self._home.state["workspace"])

    @property
    def is_unwritten(self) -> bool:
        """Whether it only holds what an unnamed command could not write back."""
        return self._home.is_unwritten

    @property
    def git(self) -> GitView:
        """Of the backend that was opened last."""
        assert self._git is not None
        return self._git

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

    def update(self, data: Store, changed: Mapping[str, object]) -> None:
        """Its ref keeps the old trees too, until the next time: the state is saved second."""
        state = {**self.state, **changed}
        trees = dict.fromkeys((*stacks.trees_in(state), *stacks.trees_in(self.state)))
        data.refs.set(self._ref, Ref(trees=trees))
        self._home.save(state)

    def stop_clock(self) -> None:
        """See STOPPED."""
        if STOPPED not in self.state:
            self._home.save({**self.state, STOPPED: True})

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

    def enter(
        self,
        environment: Mapping[bytes, bytes],
        recipe: Recipe | None = None,
        options: Options | None = None,
        events: Events | None = None,
        *,
        volatile: bool = False,
    ) -> Private:
        """A backend for one `run`, `call` or `mount`. The fork closes it."""
        self._check_is_whole()
        self._leave()
        recipe, task = recipe or Recipe(), self._task(environment, options or Options())
        is_overlay = self.backend_name == OVERLAY
        stack = self._beneath(events or Events())
        self._open_git(task, stack).pin(comes_back=True, keeps_objects=not volatile)
        read_only_host = read_only_host_for(task, with_cache=recipe.cache) if is_overlay else None
        if read_only_host:
            read_only_host.lasting_ram = self.lasting_ram
        self._backend = open_private(
            self.backend_name,
            task,
            stack,
            recipe,
            read_only_host=read_only_host,
            home=self._home.path,
            volatile=volatile,
            git=self._git,
            sealed=self._held(stacks.SEALED),
        )
        self._stack = None if (volatile and is_overlay) or stack.base != self.workspace else stack
        self.note_bases()
        if is_overlay:
            BaseTimes(self._home.path, self.state).note_upper()
        self._home.mark_used()
        return self._backend

    def note_bases(self) -> None:
        """Call after the command of `enter`."""
        if self._backend and self._stack:
            from snapcache.forks.named.bases import note_bases

            try:
                note_bases(self._home, self._backend, self._stack)
            except OSError:
                pass  # `apply` tries again, and says what is wrong

    def layers(self, events: Events) -> Layers:
        self._layers = self._layers or Layers(self._task({}, Options()), events)
        return self._layers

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
        from snapcache.writing.errors import WriteError, cause_of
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

    def _task(self, environment: Mapping[bytes, bytes], options: Options) -> Task:
        workspace = self.workspace
        if not os.path.isdir(workspace):
            raise SnapcacheError(
                f"fork `{self.name}` is of {os.fsdecode(workspace)}, which is gone; put it back"
            )
        return Task(
            (),
            options,
            workspace=workspace,
            folder=workspace,
            environment=environment,
            places=self._places,
        )

    def _beneath(self, events: Events) -> Stack:
        return stacks.beneath(self.state, self._places, self.layers(events))

    def _held(self, name: str) -> list[Layer]:
        return stacks.held(self.state, name, self._places, self.layers(Events()))

    def _open(self) -> Private:
        if self.is_sandbox and self._backend and self.backend_name == OVERLAY:
            return self._backend
        self._leave()
        task, stack = self._task({}, Options()), self._beneath(Events())
        self._backend = open_private(
            self.backend_name,
            task,
            stack,
            Recipe(),
            home=self._home.path,
            git=self._open_git(task, stack),
            sealed=self._held(stacks.SEALED),
        )
        return self._backend

    def _open_git(self, task: Task, stack: Stack) -> GitView:
        self._git = GitView(
            task,
            stack,
            is_copy=self.backend_name != OVERLAY,
            home=self._home.path,
            since_ns=self._home.state["since_ns"],
            is_frozen=self.is_frozen,
        )
        return self._git

    def _leave(self) -> None:
        if self._backend:
            self._backend.close()
        if self._git:
            self._git.close()
        self._backend = None

    def _check_is_whole(self) -> None:
        if self.is_unwritten:
            raise UsageError(
                f"fork `{self.name}` only holds changes that could not be written back; use "
                "`snapcache forks diff`, `forks apply` or `forks rm`"
            )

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
