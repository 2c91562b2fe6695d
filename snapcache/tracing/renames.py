"""Mends overlayfs's refusal to rename a folder of a lower layer."""

from __future__ import annotations

import errno
import os
import stat

from snapcache.tracing import ptrace
from snapcache.tracing.tracee import AT_FDCWD, RENAME_EXCHANGE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee


def mending(name: str, handler: Handler | None) -> Handler:
    """Wrap the handler of a rename call, so that the tracer finishes what the kernel refuses."""

    def handle(tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        inner = handler(tracee, call) if handler else None
        arguments = (AT_FDCWD, call[1], AT_FDCWD, call[2]) if name == "rename" else call[1:5]
        source, target = tracee.path(*arguments[:2]), tracee.path(*arguments[2:])
        if not handler:
            tracee.process.forget_memory()  # only an observer has a descriptor for each process
        if not os.path.isdir(source) or (name == "renameat2" and call[5] & RENAME_EXCHANGE):
            return inner

        def on_exit(result: int) -> None:
            if result == -errno.EXDEV:
                try:
                    _finish_rename(source, target)
                    result = 0
                except OSError as error:
                    result = -(error.errno or errno.EIO)
                ptrace.set_result(tracee.tid, result)
            if inner:
                inner(result)

        return on_exit

    return handle


def _finish_rename(source: bytes, target: bytes) -> None:
    """What rename(2) does on any other file system, though not atomically."""
    # Either may be spelled through the other, as in `rename("../old", "../new")` from within.
    source, target = (
        os.path.join(os.path.realpath(parent), name)
        for parent, name in map(os.path.split, (source.rstrip(b"/"), target.rstrip(b"/")))
    )
    if os.lstat(source).st_dev != os.stat(os.path.dirname(target)).st_dev:
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
    if os.path.lexists(target):
        os.rmdir(target)
    move_entry_by_entry(source, target)


def move_entry_by_entry(source: bytes, target: bytes) -> None:
    """The target must not exist, and neither path may lead through the other."""
    status = os.lstat(source)
    if not stat.S_ISDIR(status.st_mode):
        os.rename(source, target)
        return
    os.mkdir(target, 0o700)
    os.chmod(source, status.st_mode & 0o777 | 0o700)
    for name in os.listdir(source):
        move_entry_by_entry(source + b"/" + name, target + b"/" + name)
    os.rmdir(source)
    os.chown(target, status.st_uid, status.st_gid)
    os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
