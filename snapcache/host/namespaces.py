"""Namespaces, without root. Each call changes the calling process, which must have one thread."""

from __future__ import annotations

import os

from snapcache.host.kernel import checked, libc

MOUNTS, NETWORK = 0x20000, 0x40000000
_USERS = 0x10000000
_SET_INTERFACE_FLAGS = 0x8914


def unshare(kind: int) -> None:
    """Keep our ids. Root needs no user namespace, and would lose others' files in one."""
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(kind) != 0:
        checked(libc.unshare(kind | _USERS))
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())


def bring_up_loopback() -> None:
    import fcntl
    import socket
    import struct

    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))


def namespaces_of(pid: int) -> list[int]:
    """Descriptors that keep alive those which we don't share with it, in the order to join them."""
    paths = ((f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}") for kind in ("user", "mnt", "net"))
    return [os.open(its, os.O_RDONLY) for its, own in paths if not os.path.samefile(its, own)]


def join(namespaces: list[int]) -> None:
    for descriptor in namespaces:
        checked(libc.setns(descriptor, 0))
