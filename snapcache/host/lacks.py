"""Remembers what a host lacks, until its next boot, so that a hit does not try it again.

A cache may be shared by containers and users with other rights. So a lack is kept with all that
could bear on it, and counts only while that is the same.
"""

from __future__ import annotations

import os

from snapcache_store.files import read_or_empty

OVERLAY = b"/lacks-overlay"
_SETTINGS = (
    "/proc/sys/kernel/random/boot_id",
    "/proc/sys/user/max_user_namespaces",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/self/attr/current",
)
_RIGHTS = (b"Uid", b"CapEff", b"Seccomp")


def recall(folder: bytes, lack: bytes) -> str:
    """Its cause in words; empty if it is not known to be lacking."""
    circumstances, _, cause = read_or_empty(folder + lack).partition(b"\0")
    return os.fsdecode(cause) if cause and circumstances == _circumstances() else ""


def remember(folder: bytes, lack: bytes, cause: str) -> None:
    """An empty cause forgets it."""
    try:
        if cause:
            with open(folder + lack, "wb") as file:
                file.write(_circumstances() + b"\0" + os.fsencode(cause))
        else:
            os.unlink(folder + lack)
    except OSError:
        pass  # it will be found out again


def _circumstances() -> bytes:
    status = read_or_empty("/proc/self/status")
    rights = [line for line in status.split(b"\n") if line.startswith(_RIGHTS)]
    try:
        rights += [os.readlink(b"/proc/self/ns/" + kind) for kind in (b"user", b"mnt")]
    except OSError:
        pass
    return b"\n".join([*map(read_or_empty, _SETTINGS), *rights]).replace(b"\0", b"")
