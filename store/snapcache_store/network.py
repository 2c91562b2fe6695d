"""Reads the table of mounts, and detects network file systems, whose locks can't be trusted."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MOUNTS = "/proc/self/mountinfo"
# A folder that a virtual machine shares with its host counts too. 9p alone does not: gVisor shows
# a local disk as that.
_NETWORK_KINDS = (
    *(b"nfs", b"nfs4", b"cifs", b"smb3", b"afs", b"ceph", b"fuse.sshfs"),
    *(b"drvfs", b"vboxsf"),
)


def mount_table() -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each mount's `MAJOR:MINOR`, path and kind. One comes after any that it hides at its path."""
    with open(MOUNTS, "rb") as file:
        for line in file:
            _, _, device, _, point, rest = line.split(b" ", 5)
            kind, _, options = rest.partition(b" - ")[2].partition(b" ")
            if b"\\" in point:
                point = point.decode("unicode_escape").encode("latin-1")
            # WSL2 mounts the drives of Windows over 9p.
            yield device, point, b"drvfs" if kind == b"9p" and b"aname=drvfs" in options else kind


def network_file_system(path: bytes) -> str:
    """The kind of network file system that a path is, or would be made, on. Empty if none."""
    while not os.path.exists(path) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    try:
        number = os.stat(path).st_dev
        # Only a file system without a disk has the major number 0.
        if os.major(number):
            return ""
        wanted = b"0:%d" % os.minor(number)
        for device, _, kind in mount_table():
            if device == wanted:
                return kind.decode() if kind in _NETWORK_KINDS else ""
    except OSError:
        pass
    return ""
