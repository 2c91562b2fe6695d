"""Accounts for all the processes that this one has started, daemons included."""

import ctypes
import os
import resource
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def adopting_daemons():
    """Within it a daemon stays our descendant. At its end, every descendant is killed."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "can't adopt daemons")
    try:
        yield
    finally:
        while left := _descendants():
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def ended_cpu_seconds():
    """Of the children that we have waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds():
    """Of all descendants, ended or not."""
    return ended_cpu_seconds() + sum(_descendants().values()) / os.sysconf("SC_CLK_TCK")


def _descendants():
    """{process id: its clock ticks, with those of the children that it has waited for}"""
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            # As in proc(5), from the state on: the parent, and then utime to cstime.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), {})[int(pid)] = sum(map(int, fields[11:15]))
    found, parents = {}, [os.getpid()]
    while parents:
        own = children.pop(parents.pop(), {})
        found |= own
        parents += own
    return found
