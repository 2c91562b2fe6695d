"""Locks a named fork, and opens the backend that shows it."""

from __future__ import annotations

import os

from snapcache.backends.stack import Layer, Stack
from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError, UsageError
from snapcache.forks.git.view import GitView
from snapcache.forks.installer_caches import read_only_host_for
from snapcache.forks.named import stacks
from snapcache.forks.named.base_times import STOPPED, BaseTimes
from snapcache.forks.named.home import Home
from snapcache.forks.private_backend import OVERLAY, open_private
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.layers import Layers
from snapcache.records.task import Options, Task
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Self

    from snapcache.forks.checkpoints.marks import Marks
    from snapcache.forks.private_backend import Private
    from snapcache.places import Places
    from snapcache_store.store import Store

FORKS = b"fork/"
# In its state: whether its commands have a network of their own.
PRIVATE_NETWORK = "private_network"


class ForkAccess:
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

    def __enter__(self) -> Self:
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
