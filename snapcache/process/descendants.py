"""Finds and ends the processes that descend from one of ours."""

from __future__ import annotations

import os
import sys
import time

from snapcache.host.signals import signal


def descendants(ancestor: int) -> dict[int, str]:
    """Each living descendant's id and name."""
    children: dict[int, list[tuple[int, str]]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                head, _, tail = file.read().rpartition(b") ")
        except OSError:
            continue
        if tail and tail[:1] != b"Z":
            name = os.fsdecode(head.partition(b"(")[2])
            children.setdefault(int(tail.split()[1]), []).append((int(pid), name))
    found: dict[int, str] = {}
    pending = [ancestor]
    while pending:
        for child, name in children.pop(pending.pop(), ()):
            found[child] = name
            pending.append(child)
    return found


def own_name() -> str:
    with open("/proc/self/comm", "rb") as file:
        return os.fsdecode(file.read().rstrip(b"\n"))


def signal_descendants(ancestor: int, number: int) -> bool:
    """Returns whether any was reached."""
    reached = False
    for pid in descendants(ancestor):
        try:
            os.kill(pid, number)
            reached = True
        except OSError:
            pass
    return reached


def adopt_orphans() -> None:
    """So that a daemon stays among our descendants."""
    if sys.platform == "linux":
        from snapcache.host import kernel

        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants() -> None:
    while signal_descendants(os.getpid(), signal.SIGKILL):
        time.sleep(0.002)
