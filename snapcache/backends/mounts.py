"""Namespaces and mounts, without root. Each call changes the calling process."""

from __future__ import annotations

import ctypes
import os

from snapcache.tracing.kernel import checked, libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE, _SLAVE = 0x4000, 0x80000


def enter_mount_namespace() -> None:
    """Keep our ids. Root needs no user namespace, and would lose others' files in one."""
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS) != 0:
        checked(libc.unshare(_NEW_MOUNTS | _NEW_USERS))
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    mount(b"none", b"/", None, _RECURSIVE | _SLAVE)


def mount(
    source: bytes, target: bytes, kind: bytes | None, flags: int = 0, options: bytes | None = None
) -> None:
    checked(libc.mount(source, target, kind, ctypes.c_ulong(flags), options))


def mount_overlay(
    target: bytes, lowers: Sequence[bytes], upper: bytes, work: bytes, *, volatile: bool
) -> None:
    """`lowers` go from top to bottom. Folders are named by descriptor, so none needs escaping."""
    handles = [os.open(path, os.O_PATH | os.O_DIRECTORY) for path in (upper, work, *lowers)]
    try:
        names = [b"/proc/self/fd/%d" % handle for handle in handles]
        options = b"upperdir=%s,workdir=%s,lowerdir=%s" % (names[0], names[1], b":".join(names[2:]))
        options += b",userxattr,xino=off" + (b",volatile" if volatile else b"")
        mount(b"snapcache", target, b"overlay", 0, options)
    finally:
        for handle in handles:
            os.close(handle)


def mount_points_below(folder: bytes) -> list[bytes]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    points = (
        point.decode("unicode_escape").encode("latin-1") if b"\\" in point else point
        for point in escaped
    )
    return [point for point in points if point.startswith(folder + b"/")]
