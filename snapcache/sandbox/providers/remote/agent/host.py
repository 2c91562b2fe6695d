"""What the agent needs of Linux."""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import signal
import socket
import stat
import struct
import time

_SET_CHILD_SUBREAPER = 36
_NEW_NETWORK, _NEW_USERS = 0x40000000, 0x10000000
_SET_INTERFACE_FLAGS = 0x8914
_CAPABILITIES_VERSION = 0x20080522
# A folder this far down is moved up before it is emptied, as the kernel limits a path's length.
_LONG_PATH = 1000
_SHARED_MAPPING = re.compile(rb" .w.s \S+ \S+ (\d+)")


def adopt_orphans() -> None:
    """So that a daemon stays among our descendants."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _descendants(ancestor: int) -> list[int]:
    """The living ones, each after its parent."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                fields = file.read().rpartition(b") ")[2].split()
        except OSError:
            continue
        # A process whose first thread has ended looks like a zombie, while it has others.
        if fields and (fields[0] != b"Z" or fields[17] != b"1"):
            children.setdefault(int(fields[1]), []).append(int(name))
    found, pending = [], children.pop(ancestor, [])
    while pending:
        found.append(pending.pop())
        pending += children.pop(found[-1], ())
    return found


def mapped_inodes(ancestor: int) -> set[int]:
    """Of the files that its descendants can write to through their memory."""
    inodes: set[int] = set()
    for pid in _descendants(ancestor):
        try:
            with open(f"/proc/{pid}/maps", "rb") as file:
                inodes.update(map(int, _SHARED_MAPPING.findall(file.read())))
        except OSError:
            continue
    return inodes


def signal_descendants(number: int) -> bool:
    """Returns whether any living one was reached."""
    is_reached = False
    for pid in _descendants(os.getpid()):
        try:
            os.kill(pid, number)
            is_reached = True
        except OSError:
            pass
    return is_reached


def kill_descendants() -> None:
    while signal_descendants(signal.SIGKILL):
        time.sleep(0.002)


def hear_signals(*numbers: int) -> int:
    """A descriptor on which each of them arrives as a byte."""
    reader, writer = os.pipe()
    for end in (reader, writer):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def enter_private_network() -> None:
    """Keeps our ids. Root needs no user namespace."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK) != 0:
        if libc.unshare(_NEW_NETWORK | _NEW_USERS) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, line in maps.items():
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(line.encode())
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
    if user:
        # A new user namespace gives every capability, with which no mode would deny us anything.
        libc.capset(struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))


def login_environment() -> dict[bytes, bytes]:
    """As we were given it: Python may have changed the locale's variables since."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (pair.partition(b"=") for pair in file.read().split(b"\0"))
    return {name: value for name, _, value in pairs if name}


def mode_at(place: bytes) -> int:
    """0 if nothing is there."""
    try:
        return os.lstat(place).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def remove_all(place: bytes) -> None:
    """Whatever its modes and its depth. It follows no link."""
    pending = [place]
    while pending:
        here = pending[-1]
        mode = mode_at(here)
        if stat.S_ISDIR(mode):
            if mode & 0o700 != 0o700:
                os.chmod(here, 0o700)
            names = os.listdir(here)
            if len(here) > len(place) + _LONG_PATH:
                os.rename(here, place + b"/" + os.urandom(8).hex().encode())
            elif names:
                pending += (here + b"/" + name for name in names)
                continue
            else:
                os.rmdir(here)
        elif mode:
            os.unlink(here)
        pending.pop()
