"""Mounts, without root. Each call changes the calling process."""

from __future__ import annotations

import ctypes
import errno
import os

from snapcache.host.kernel import checked, libc
from snapcache.host.namespaces import MOUNTS, unshare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
# The same number on every architecture.
_MOUNT_SETATTR = 442
_AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = -100, 0x8000, 1


def enter_mount_namespace() -> None:
    unshare(MOUNTS)
    mount(b"none", b"/", None, _RECURSIVE | _SLAVE)


def mount(
    source: bytes, target: bytes, kind: bytes | None, flags: int = 0, options: bytes | None = None
) -> None:
    checked(libc.mount(source, target, kind, ctypes.c_ulong(flags), options))


def mount_ram(folder: bytes) -> None:
    """Makes a private folder for overlays' writes. It is in RAM if tmpfs can serve for that."""
    os.mkdir(folder, 0o700)
    mount(b"snapcache", folder, b"tmpfs", 0, b"mode=700")
    if not keeps_user_attributes(folder):
        checked(libc.umount2(folder, 0))
        check_upper(folder)


def check_upper(folder: bytes) -> None:
    """Without user attributes an overlay mounts, but fails with EIO when a folder is removed."""
    if not keeps_user_attributes(folder):
        raise OSError(errno.ENOTSUP, "the folder for its writes keeps no user attributes")


def keeps_user_attributes(folder: bytes) -> bool:
    """tmpfs does only since Linux 6.6."""
    try:
        os.getxattr(folder, "user.snapcache")
    except OSError as error:
        return error.errno != errno.ENOTSUP
    return True


def bind(source: bytes, target: bytes) -> None:
    """Show a path, with the mounts below it, at another place."""
    mount(source, target, None, _BIND | _RECURSIVE)


def set_read_only(point: bytes, read_only: bool, *, recursive: bool = False) -> None:
    to_set_and_clear = (_READ_ONLY, 0) if read_only else (0, _READ_ONLY)
    attributes = (ctypes.c_uint64 * 4)(*to_set_and_clear)
    number, folder, flags, size = map(
        ctypes.c_long,
        (_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE * recursive, ctypes.sizeof(attributes)),
    )
    checked(libc.syscall(number, folder, point, flags, attributes, size))


def mount_overlay(
    target: bytes,
    lowers: Sequence[bytes],
    upper: bytes = b"",
    work: bytes = b"",
    *,
    volatile: bool = False,
) -> None:
    """`lowers` go from top to bottom. Folders are named by descriptor, so none needs escaping."""
    folders = (*lowers, upper, work) if upper else lowers
    handles = [os.open(path, os.O_PATH | os.O_DIRECTORY) for path in folders]
    try:
        names = [b"/proc/self/fd/%d" % handle for handle in handles]
        options = b"lowerdir=%s,userxattr,xino=off" % b":".join(names[: len(lowers)])
        if upper:
            options += b",upperdir=%s,workdir=%s" % (names[-2], names[-1])
            options += b",volatile" if volatile else b""
        mount(b"snapcache", target, b"overlay", 0, options)
    finally:
        for handle in handles:
            os.close(handle)
