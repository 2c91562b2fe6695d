"""Tries what a host allows, each in a child process, with nothing but a folder of its own."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable

from snapcache.host import mounts


def namespace_errno() -> int:
    """0 if a mount namespace can be made, and mounted in."""
    return _errno_of(mounts.enter_mount_namespace)


def overlay_errno(folder: bytes, *, in_ram: bool) -> int:
    """0 if a folder of an overlay's lower layer can be replaced. `folder` is empty."""

    def replace_a_folder() -> None:
        mounts.enter_mount_namespace()
        os.chdir(folder)
        (mounts.mount_ram if in_ram else os.mkdir)(b"home")
        mounts.check_upper(b"home")
        for path in (b"lower/old/inner", b"home/upper", b"home/work"):
            os.makedirs(path)
        mounts.mount_overlay(b"lower", [b"lower"], b"home/upper", b"home/work")
        mounts.set_read_only(b"lower", False)
        for act, path in ((os.rmdir, b"old/inner"), (os.rmdir, b"old"), (os.mkdir, b"old")):
            act(b"lower/" + path)

    return _errno_of(replace_a_folder)


def has_ram_for_overlays(folder: bytes) -> bool:
    def try_tmpfs() -> None:
        mounts.enter_mount_namespace()
        mounts.mount(b"snapcache", folder, b"tmpfs")
        mounts.check_upper(folder)

    return not _errno_of(try_tmpfs)


def _errno_of(trial: Callable[[], None]) -> int:
    if sys.platform != "linux":
        return errno.ENOSYS
    if (child := os.fork()) == 0:
        code = errno.EINTR
        try:
            trial()
            code = 0
        except OSError as error:
            code = error.errno or errno.EIO
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # A seccomp filter may kill where another would refuse.
    return code if code >= 0 else errno.EPERM
