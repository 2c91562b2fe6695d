"""Detects network file systems, on which a mapped file and its locks can't be trusted."""

from __future__ import annotations

import os

MOUNTS = "/proc/self/mountinfo"
_NETWORK_KINDS = (b"nfs", b"nfs4", b"cifs", b"smb3", b"afs", b"ceph", b"fuse.sshfs")


def network_file_system(path: bytes) -> str:
    """The kind of network file system that a path is, or would be made, on. Empty if none."""
    while not os.path.exists(path) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    try:
        device = os.stat(path).st_dev
        # Only a file system without a disk has the major number 0.
        if os.major(device):
            return ""
        with open(MOUNTS, "rb") as file:
            lines = file.read().splitlines()
    except OSError:
        return ""
    for line in lines:
        mount, _, about = line.partition(b" - ")
        kind = about.partition(b" ")[0]
        if kind in _NETWORK_KINDS and mount.split(b" ")[2] == b"0:%d" % os.minor(device):
            return kind.decode()
    return ""
