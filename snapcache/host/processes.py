"""What /proc tells of how a process has spent its time, and of who runs beside it."""

from __future__ import annotations

import os
import time

from snapcache.host.kernel import process_field

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_LOOKS, _SECONDS_BETWEEN_LOOKS = 20, 0.002


def cpu_seconds(pid: int) -> float:
    """With those of the children that it has waited for. It works for a zombie too."""
    return sum(map(int, _fields(pid)[11:15])) / _TICKS_A_SECOND


def queued_seconds(pid: int) -> float:
    """How long its first thread has waited for a core; 0 where the kernel does not count."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as file:
            return int(file.read().split()[1]) / 1e9
    except FileNotFoundError:
        return 0.0


def parent_of(pid: int) -> int:
    return int(_fields(pid)[1])


def is_alone(pid: int, top: int) -> bool:
    """Whether each of its ancestors below `top` sleeps, and has no other child."""
    try:
        while (parent := parent_of(pid)) != top:
            if not parent or not _falls_asleep(parent):
                return False
            # It must sleep throughout, or it may just have been woken by another child's end.
            naps = process_field(parent, b"voluntary_ctxt_switches")
            if _children(parent) != [pid] or _fields(parent)[0] != b"S":
                return False
            if process_field(parent, b"voluntary_ctxt_switches") != naps:
                return False
            pid = parent
    except OSError:
        return False
    return True


def _falls_asleep(pid: int) -> bool:
    for _ in range(_LOOKS):
        if _fields(pid)[0] == b"S":
            return True
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return False


def _children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
            found += map(int, file.read().split())
    return found


def _fields(pid: int) -> list[bytes]:
    """Those of /proc/PID/stat, from the state on."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b") ")[2].split()
