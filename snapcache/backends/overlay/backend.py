"""The overlay backend: overlayfs over the workspace, at its own path, in a private namespace."""

from __future__ import annotations

import os
import sys

from snapcache.backends.canary import Canary
from snapcache.backends.contract import Backend, Difference
from snapcache.backends.scratch import Scratch
from snapcache.backends.stack import Stack
from snapcache.errors import UnavailableError
from snapcache.process.execution import Execution
from snapcache.process.job import Finished, Job
from snapcache_store.network import mount_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence
    from typing import Any

    from snapcache.backends.overlay.annex import Annex
    from snapcache.backends.overlay.read_only_host import ReadOnlyHost
    from snapcache.backends.stack import Layer

    Extend = Callable[[Stack, bytes], tuple[Stack, Sequence[Annex]]]


class Overlay(Backend):
    """A fork gives a `stack` to show in the workspace's place, and may give a `read_only_host`.

    `extend` is called in the namespace, with the stack and a folder in RAM. It gives the stack
    to mount, and the folders outside the workspace that are private on a read-only host.

    Writes last if it gives a `home` to keep them in; a `volatile` one is never synced, and so
    is lost in a crash. Nothing that a fork starts outlives it.

    `sealed` layers lie on the stack, and count as writes. Their `removed` names each path.
    """

    name = "overlay"

    def __init__(
        self,
        workspace: bytes,
        scratch_parents: tuple[bytes, ...],
        *,
        in_ram: bool,
        stack: Stack | None = None,
        read_only_host: ReadOnlyHost | None = None,
        extend: Extend | None = None,
        home: bytes = b"",
        volatile: bool = False,
        mend_renames: bool = True,
        sealed: Sequence[Layer] = (),
    ) -> None:
        super().__init__(workspace)
        self.stack = stack or Stack(workspace)
        self.sealed = sealed
        self._read_only_host = read_only_host
        self._extend = extend
        self._canary = Canary(home) if home else None
        self._scratch = Scratch(scratch_parents, workspace)
        if not home and not in_ram:
            self._canary = Canary(self._scratch.path)
        self._ram = self._scratch.path + b"/ram"
        self._lasts = bool(home) and not volatile
        self._in_ram = in_ram and not home
        self._home = home or (self._ram if in_ram else self._scratch.path)
        self.upper = self._home + b"/upper"
        self._is_mounted_here = False
        self._handles: list[int] = []
        self._execution = Execution(
            workspace,
            enter=self.mount,
            entered=self._hold_mounts,
            mend_renames=mend_renames,
            ends_leftovers=stack is not None,
        )

    def run(self, job: Job) -> Finished:
        finished = self._execution.run(job)
        self._check_upper()
        return finished

    def call(self, function: Callable[[], Any]) -> Any:
        """In place of `run`: call a function in a child process that sees the overlay."""
        from snapcache.process.child_call import call_in_mounts

        result = call_in_mounts(function, self.mount, self._hold_mounts)
        self._check_upper()
        return result

    def differences(self, skipped: Collection[bytes] = ()) -> list[Difference]:
        from snapcache.backends.overlay.upper import read_upper

        if not self._handles and not os.path.isdir(self.upper):
            return []
        self._check_upper()
        differences = read_upper(self.upper, self.lower(), skipped)
        self._check_upper()
        if self.sealed:
            from snapcache.backends.overlay.upper import with_sealed

            return with_sealed(differences, self.sealed, self.lower(0), skipped)
        return differences

    def lower(self, depth: int | None = None) -> Stack:
        """With so many sealed layers. It is new: a stack remembers the folders that it has seen."""
        stack = self.stack
        return Stack(stack.base, (*stack.layers, *self.sealed[:depth]), stack.hidden)

    def close(self) -> None:
        for handle in self._handles:
            os.close(handle)
        self._execution.close()
        # Within the namespace, removal would go through the mounts. gc clears the folder then.
        if not self._is_mounted_here:
            self._scratch.close()

    def mount(self) -> None:
        """Moves the calling process into a namespace of its own. `run` does this in a child."""
        self._is_mounted_here = True
        with mounting_failures():
            self._mount()

    def _check_upper(self) -> None:
        if self._canary:
            self._canary.check(self.upper)

    def _mount(self) -> None:
        from snapcache.backends.overlay.lowers import make_lowers, prepare_home
        from snapcache.host import mounts

        points = [point for _, point, _ in mount_table()]
        for point in points:
            if point.startswith(self.stack.base + b"/"):
                raise UnavailableError(
                    f"an overlay would hide the mount at {os.fsdecode(point)}; "
                    "use another --backend"
                )
        status = os.stat(self.workspace)
        _keep_own_modules(self.workspace)
        mounts.enter_mount_namespace()
        mounts.mount_ram(self._ram)
        mounts.check_upper(self._home)
        work = self._home + b"/work"
        prepare_home(self._home, status)
        if self._read_only_host:
            self._read_only_host.prepare(self._ram, points)
        own = {folder: folder for folder in (self.workspace, self._ram)}
        stack, annexes = self._extend(self.stack, self._ram) if self._extend else (self.stack, ())
        for number, annex in enumerate(annexes if self._read_only_host else ()):
            scratch = b"%s/annex%d" % (self._ram, number)
            own[annex.stack.base] = annex.mount(scratch, volatile=not self._lasts)
        if self.sealed:
            stack = Stack(stack.base, (*stack.layers, *self.sealed), stack.hidden)
        lowers = make_lowers(stack, self.upper, self._ram)
        mounts.mount_overlay(self.workspace, lowers, self.upper, work, volatile=not self._lasts)
        if self._read_only_host:
            self._read_only_host.apply(own)

    def _hold_mounts(self, supervisor: int) -> None:
        """A descriptor keeps a mount alive, and reachable, after its namespace has gone."""
        self.view = self._hold(supervisor, self.workspace)
        if self._in_ram and os.path.isdir(self.upper):
            self._canary = Canary(self._scratch.path)  # it is on disk after all
        elif self._in_ram:
            self.upper = self._hold(supervisor, self.upper)

    def _hold(self, supervisor: int, path: bytes) -> bytes:
        self._handles.append(os.open(b"/proc/%d/root%s" % (supervisor, path), os.O_PATH))
        return b"/proc/self/fd/%d/." % self._handles[-1]


class mounting_failures:  # noqa: N801 (contextlib would slow a warm fork)
    """A `with` block in which an OSError means that the host forbids overlays."""

    def __enter__(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("an overlay needs Linux; use another --backend")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            raise UnavailableError(
                f"an overlay can't be mounted here ({error.strerror}); run `snapcache doctor`"
            ) from error


def _keep_own_modules(workspace: bytes) -> None:
    """snapcache may be installed in a .venv that the overlay hides, and has yet more to import."""
    prefix = os.fsdecode(workspace) + "/"
    if any((folder + "/").startswith(prefix) for folder in (*sys.path, __file__)):
        real = f"/proc/self/fd/{os.open(workspace, os.O_PATH)}/"
        packages = (vars(module).get("__path__") for module in list(sys.modules.values()))
        for folders in (sys.path, *packages):
            if isinstance(folders, list):
                folders[:] = [
                    real + folder[len(prefix) :] if (folder + "/").startswith(prefix) else folder
                    for folder in folders
                ]
