"""Cuts a run short from outside, at a chosen place or after a chosen time.

The place is where the command says `$HALT`. That is nothing in other runs, and in this one it makes
the shell wait for its death. With `--pass-env HALT` both have one key, so whatever the cut run
stores is offered to the next.
"""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from snapcache.process.descendants import descendants
from support.world import TIMEOUT, wait_until

HALT = {"HALT": "exec sleep 600"}
# Each takes the ids of snapcache, which leads a process group, and of the process that has halted.
BLOWS = {
    "program": lambda _, halted: os.kill(halted, signal.SIGKILL),
    "term": lambda _, halted: os.kill(halted, signal.SIGTERM),
    "tracer": lambda _, halted: _kill_tracer(halted),
    "snapcache": lambda leader, _: os.kill(leader, signal.SIGKILL),
    "ctrl-c": lambda leader, _: os.killpg(leader, signal.SIGINT),
}


def cut_short(process, how):
    """`how` is one of BLOWS, or the milliseconds until all are killed. False if it ended first."""
    try:
        return _outlasts(process, int(how) / 1000) if how.isdigit() else _strike(process, how)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        wait_until(lambda: not _has_members(process.pid))


def _strike(process, how):
    struck, deadline = set(), time.monotonic() + TIMEOUT
    while _outlasts(process, 0.02):
        assert time.monotonic() < deadline, f"it hangs after kill:{how}"
        for pid, name in descendants(process.pid).items():
            if name == "sleep":
                with suppress(ProcessLookupError, FileNotFoundError):
                    # Others may halt too, and a background job ignores Ctrl-C.
                    BLOWS["program" if struck else how](process.pid, pid)
                    struck.add(pid)
    return bool(struck)


def _outlasts(process, seconds):
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is None


def _kill_tracer(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    os.kill(int(status.split("TracerPid:")[1].split()[0]) or pid, signal.SIGKILL)


def _has_members(group):
    """Zombies don't count: a container may have nobody to reap them."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(ProcessLookupError, FileNotFoundError):
            if (
                os.getpgid(int(pid)) == group
                and ") Z " not in Path(f"/proc/{pid}/stat").read_text()
            ):
                return True
    return False
