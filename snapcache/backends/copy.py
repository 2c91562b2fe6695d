"""The copy backend: a private copy of the workspace, at another path."""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator

from snapcache.backends.clock import file_clock_after
from snapcache.backends.contract import Backend, Difference, Finished, Job
from snapcache.backends.execution import Execution
from snapcache.backends.scratch import Scratch
from snapcache.backends.upper import Readable
from snapcache.errors import UnavailableError
from snapcache_store.stat_cache import signature

_FICLONE = 0x40049409


class Copy(Backend):
    name = "copy"

    def __init__(self, workspace: bytes, scratch_parents: tuple[bytes, ...]) -> None:
        super().__init__(workspace)
        self._scratch = Scratch(scratch_parents, workspace)
        # Tools name things after the workspace's folder, so that name is kept.
        self.seen_at = self.view = self._scratch.path + b"/" + os.path.basename(workspace)
        self._execution = Execution(self.seen_at)
        self._copied_ns = file_clock_after(time.time_ns())
        try:
            copy_tree(workspace, self.view)
        except OSError as error:
            self._scratch.close()
            raise UnavailableError(
                f"the workspace can't be copied ({os.fsdecode(error.filename or b'')}: "
                f"{error.strerror}); use --backend native"
            ) from error
        self._before = dict(_survey(self.view, b""))

    def run(self, job: Job) -> Finished:
        environment = {name: self._move(value) for name, value in job.environment.items()}
        finished = self._execution.run(
            Job(
                [self._move(word) for word in job.argv],
                self._move(job.folder),
                environment,
                timeout=job.timeout,
                classify=job.classify,
                listener=job.listener,
            )
        )
        finished.forked_ns = self._copied_ns
        return finished

    def differences(self) -> list[Difference]:
        after = dict(_survey(self.view, b""))
        changed = {path for path, state in after.items() if self._before.get(path) != state}
        for path in list(changed):
            while (path := os.path.dirname(path)) and path not in changed:
                changed.add(path)
        return [
            (path, self.view + b"/" + path if path in after else None)
            for path in sorted(changed | (self._before.keys() - after.keys()))
        ]

    def close(self) -> None:
        self._execution.close()
        self._scratch.close()

    def _move(self, text: bytes) -> bytes:
        """Point a path, or each in a list of paths, at the copy."""
        return b":".join(
            self.seen_at + part[len(self.workspace) :]
            if (part + b"/").startswith(self.workspace + b"/")
            else part
            for part in text.split(b":")
        )


def copy_tree(source: bytes, target: bytes) -> None:
    """Keeps modes and mtimes, and shares blocks where the file system can. Leaves out sockets."""
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target, 0o700)
        for name in os.listdir(source):
            copy_tree(source + b"/" + name, target + b"/" + name)
    elif stat.S_ISREG(status.st_mode):
        _clone(source, target)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    else:
        return
    if not stat.S_ISLNK(status.st_mode):
        os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _clone(source: bytes, target: bytes) -> None:
    with open(source, "rb") as original, open(target, "xb") as clone:
        try:
            fcntl.ioctl(clone, _FICLONE, original.fileno())
        except OSError:
            shutil.copyfileobj(original, clone, 1 << 20)


def _survey(root: bytes, prefix: bytes) -> Iterator[tuple[bytes, bytes | int]]:
    for name in os.listdir(root + b"/" + prefix):
        path = prefix + name
        status = os.lstat(root + b"/" + path)
        if stat.S_ISDIR(status.st_mode):
            yield path, status.st_mode
            with Readable(root + b"/" + path):
                yield from _survey(root, path + b"/")
        else:
            yield path, signature(status)
