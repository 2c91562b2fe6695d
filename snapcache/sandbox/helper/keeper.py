"""Makes, compares, saves, clones, applies and removes a sandbox's fork.

Its child mounts the fork and is the sandbox's helper, so the keeper itself still sees the workspace
as it is.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from snapcache.backends.overlay.backend import Overlay
from snapcache.backends.overlay.upper import OPAQUE
from snapcache.forks.checkpoints.applying import of_skipped_outputs
from snapcache.forks.checkpoints.whole_folder import WholeFolder
from snapcache.forks.edits import Edit, is_folder
from snapcache.forks.named.checkpoints import CopyCheckpoints, OverlayCheckpoints
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.sealing import is_worth_sealing, seal
from snapcache.forks.private_backend import OVERLAY
from snapcache.forks.snapshots import catalog
from snapcache.paths import within_any
from snapcache.places import Places
from snapcache.sandbox.errors import no_folder_to_apply_to
from snapcache.sandbox.helper.making import make_fork
from snapcache.sandbox.helper.mounting import Mounting
from snapcache.sandbox.helper.requests import name_taken
from snapcache_store.errors import StoreError


class _Places(Places):
    """A fork that is opened while `scratch_for_forks` is set is kept there, unlisted."""

    scratch_for_forks = b""

    @property
    def named_forks(self) -> bytes:
        return self.scratch_for_forks or super().named_forks


class Keeper:
    """What it puts in `held` ends the sandbox. Arguments and results are fit for marshal."""

    _checkpoints: CopyCheckpoints | OverlayCheckpoints

    def __init__(self, caller: socket.socket, held: ExitStack) -> None:
        self._caller = caller
        self._held = held
        self._warnings: list[str] = []

    def open(
        self,
        control: socket.socket,
        variables: dict[bytes, bytes],
        name: str,
        scratch: bytes,
        recipe: dict[str, Any] | None,
    ) -> dict[str, Any]:
        """With a recipe the fork is new. With a scratch folder it is unnamed, and kept there."""
        self._variables, self._is_volatile = variables, bool(scratch)
        self._places = places = _Places(variables)
        places.scratch_for_forks = scratch
        self._fork = fork = self._held.enter_context(
            NamedFork(places, name, may_be_new=bool(recipe))
        )
        if recipe and fork.exists:
            raise name_taken(name)
        fork.is_sandbox = True
        self._is_doomed = bool(scratch or recipe)
        self._held.callback(lambda: fork.remove() if self._is_doomed else None)
        if recipe:
            self._warnings = make_fork(fork, places, self._caller, variables, **recipe)
        has_private_network = fork.has_private_network
        self._mounting = Mounting(places, variables, has_private_network=has_private_network)
        if fork.backend_name == OVERLAY:
            self._checkpoints = OverlayCheckpoints(fork, places)
            fork.lasting_ram = self._mounting.make_ram(fork.workspace, self._held)
        self._held.callback(self._mounting.stop)
        pid = self._mount(control)
        self._is_doomed = bool(scratch)
        return {
            "backend": fork.backend_name,
            "root": self._backend.seen_at,
            "pid": pid,
            "is_frozen": fork.is_frozen,
            "has_private_network": has_private_network,
        }

    def warnings(self) -> list[str]:
        """Those since the last call."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def changes(self) -> list[Edit]:
        return self._fork.changes()

    def originals(self, paths: Sequence[bytes]) -> dict[bytes, tuple[bool, int, bytes]]:
        start, found = self._fork.start(), {}
        for path in paths:
            if (place := start.find(path)) and os.path.islink(place):
                found[path] = (True, 0o777, os.readlink(place))
            elif place and os.path.isfile(place):
                with open(place, "rb") as file:
                    found[path] = (False, os.fstat(file.fileno()).st_mode & 0o777, file.read())
        return found

    def checkpoint(self) -> str:
        self._fork.stop_clock()
        with self._places.open_data() as store:
            return self._fork.marks.add(store, self._checkpoints.save(store))

    def restore(self, mark: str) -> None:
        with self._places.open_data() as store:
            self._checkpoints.load(store, self._fork.marks.get(store, mark))

    def snapshot(self, name: str, variables: list[tuple[bytes, bytes]]) -> None:
        with self._places.open_data() as store:
            if isinstance(self._checkpoints, OverlayCheckpoints):
                tree = self._checkpoints.tree(store)
            else:
                # The copy's own path must be taken out of links and files.
                tree = WholeFolder(self._fork.shown_folder(), is_private=True).save(store)
            catalog.name_tree(store, name, tree, self._fork.workspace, variables)

    def clone(self, name: str, scratch: bytes) -> None:
        self._fork.stop_clock()
        self._places.scratch_for_forks = scratch
        self._fork.clone(name)

    def apply(self, will_remount: bool) -> None:
        fork = self._fork
        if fork.state["base"]:
            raise no_folder_to_apply_to()
        fork.stop_clock()
        fork.settle_cut_write(self._warnings.append)
        if isinstance(self._checkpoints, OverlayCheckpoints) and not fork.is_frozen:
            self._prepare_for_writes_beneath(self._checkpoints, will_remount)
        try:
            skipped = fork.apply(self._warnings.append)
        finally:
            self._warnings += fork.git.notes
            fork.git.notes.clear()
        if skipped:
            self._warnings.append(of_skipped_outputs(skipped))

    def can_remount(self, only_to_seal: bool) -> bool:
        """The caller must keep new commands from starting until it has called `remount`."""
        if self._fork.backend_name != OVERLAY:
            return False
        is_due = is_worth_sealing(self._fork) if only_to_seal else not self._fork.is_frozen
        return is_due and self._mounting.is_idle()

    def remount(self, control: socket.socket) -> int:
        """Returns the id of the new helper."""
        assert isinstance(self._checkpoints, OverlayCheckpoints)
        self._mounting.stop()
        # Without room for that, the next checkpoint says so.
        with suppress(OSError, StoreError):
            if is_worth_sealing(self._fork):
                seal(self._fork, self._checkpoints, self._places)
        return self._mount(control)

    def _mount(self, control: socket.socket) -> int:
        fork = self._fork
        self._backend = backend = fork.enter(self._variables, volatile=self._is_volatile)
        self._mounting.start(control, backend, fork.git.variables())
        if isinstance(backend, Overlay):
            assert isinstance(self._checkpoints, OverlayCheckpoints)
            self._checkpoints.mounted(backend, b"/proc/%d/root" % self._mounting.pid)
        else:
            self._checkpoints = CopyCheckpoints(fork, backend.view)
        return self._mounting.pid

    def _prepare_for_writes_beneath(
        self, checkpoints: OverlayCheckpoints, will_remount: bool
    ) -> None:
        assert isinstance(self._backend, Overlay)
        start = self._fork.start()
        left_out = {b".", b".git", *start.hidden}
        due = [d for d in self._backend.differences() if not within_any(d[0], left_out)]
        with self._places.open_data() as store:
            checkpoints.keep_originals(store, [path for path, _ in due])
        if will_remount:
            return
        # The mount will not notice that a folder of its own has a twin beneath it now. It would
        # leave no trace of a later deletion there, unless the folder says that it hides all.
        lower = self._backend.lower()
        for path, source in due:
            if source == self._backend.upper + b"/" + path and not lower.find(path):
                with suppress(OSError):
                    if is_folder(source):
                        os.setxattr(source, OPAQUE, b"y")
