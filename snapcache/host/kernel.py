"""The Linux calls that Python's standard library lacks."""

from __future__ import annotations

import ctypes
import os

libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_KCMP = {"x86_64": 312, "aarch64": 272}
_OVERLAYFS = 0x794C7630
# ext4, XFS, Btrfs, F2FS and tmpfs, as statfs names them: each can hold an overlay's upper layer.
UPPER_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x01021994)


def checked(result: int) -> int:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def prctl(option: int, first: int = 0, second: int = 0) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def file_system_of(path: bytes) -> int:
    """0 if the path can't be reached."""
    about = (ctypes.c_long * 16)()  # struct statfs, which begins with the type
    return int(about[0]) if libc.statfs(path, about) == 0 else 0


def is_on_overlay(path: bytes) -> bool:
    return file_system_of(path) == _OVERLAYFS


def process_field(pid: int, name: bytes) -> bytes:
    """One field of /proc/PID/status."""
    with open(f"/proc/{pid}/status", "rb") as status:
        return status.read().split(b"\n" + name + b":\t")[1].partition(b"\n")[0]


def is_one_opening(pid: int, first: int, second: int) -> bool:
    """Whether two descriptors of a process share an offset. False where kcmp is denied."""
    number = _KCMP[os.uname().machine]
    return bool(libc.syscall(*map(ctypes.c_long, (number, pid, pid, 0, first, second))) == 0)
