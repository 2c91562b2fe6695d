"""The overlay backend: overlayfs over the workspace, at its own path, in a private namespace."""

from __future__ import annotations

import os
import stat

from snapcache.backends.contract import Backend, Difference, Finished, Job
from snapcache.backends.execution import Execution
from snapcache.backends.scratch import Scratch
from snapcache.backends.upper import read_upper
from snapcache.errors import UnavailableError


class Overlay(Backend):
    name = "overlay"

    def __init__(
        self, workspace: bytes, scratch_parents: tuple[bytes, ...], *, in_ram: bool
    ) -> None:
        super().__init__(workspace)
        self._in_ram = in_ram
        self._scratch = Scratch(scratch_parents, workspace)
        self._upper = self._scratch.path + b"/upper"
        self._handles: list[int] = []
        self._execution = Execution(
            workspace, enter=self._mount, entered=self._hold_mounts, mend_renames=True
        )

    def run(self, job: Job) -> Finished:
        return self._execution.run(job)

    def differences(self) -> list[Difference]:
        return read_upper(self._upper, self.workspace)

    def close(self) -> None:
        for handle in self._handles:
            os.close(handle)
        self._execution.close()
        self._scratch.close()

    def _mount(self) -> None:
        try:
            from snapcache.backends import mounts

            if below := mounts.mount_points_below(self.workspace):
                raise UnavailableError(
                    f"an overlay would hide the mount at {os.fsdecode(below[0])}; "
                    "use --backend native"
                )
            status = os.stat(self.workspace)
            mounts.enter_mount_namespace()
            if self._in_ram:
                mounts.mount(b"snapcache", self._scratch.path, b"tmpfs", 0, b"mode=700")
            work = self._scratch.path + b"/work"
            os.mkdir(work)
            os.mkdir(self._upper)
            # The overlay's root takes its attributes from the upper.
            if os.geteuid() == 0 and os.stat(self.workspace).st_uid == status.st_uid:
                os.chown(self._upper, status.st_uid, status.st_gid)
            os.chmod(self._upper, stat.S_IMODE(status.st_mode))
            os.utime(self._upper, ns=(status.st_atime_ns, status.st_mtime_ns))
            mounts.mount_overlay(self.workspace, [self.workspace], self._upper, work, volatile=True)
        except OSError as error:
            raise UnavailableError(
                f"an overlay can't be mounted here ({error.strerror}); run `snapcache doctor`"
            ) from error

    def _hold_mounts(self, supervisor: int) -> None:
        """A descriptor keeps a mount alive, and reachable, after its namespace has gone."""
        root = b"/proc/%d/root" % supervisor
        self._handles = [os.open(root + path, os.O_PATH) for path in (self.workspace, self._upper)]
        self.view, self._upper = (b"/proc/self/fd/%d/." % handle for handle in self._handles)
