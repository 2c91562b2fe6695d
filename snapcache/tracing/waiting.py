"""Waits for the next stop: by polling while a core is free, else asleep."""

from __future__ import annotations

import ctypes
import os
import select
from collections.abc import Collection
from time import monotonic

from snapcache.host.kernel import checked, libc
from snapcache.host.signals import signal
from snapcache.tracing.ptrace import EVENT_EXEC, WAIT_ALL

# Stops come in bursts, and waking from sleep adds about 10 µs to each.
_POLLING_SECONDS = 150e-6
# A yield that overruns that by this much has lost the core for a whole time slice.
_LOST_SECONDS = 150e-6
# Polling then rests for this many times the loss, so that a busy machine loses about 2%.
_REST_FACTOR = 50
_LONGEST_REST_SECONDS = 0.5
_PEEK = os.WEXITED | os.WNOWAIT | WAIT_ALL
NO_STOP = (0, 0)


class Waiter:
    """The parent of the process `held` does not learn of its end until we wait for it again."""

    def __init__(self, held: int = 0) -> None:
        self._held = held
        self._rests_until = 0.0
        self._wait = self._peek if held else os.waitpid

    def next_stop(self) -> tuple[int, int]:
        """As `waitpid`, for any process or thread."""
        now = monotonic()
        deadline = now + _POLLING_SECONDS
        while self._rests_until <= now < deadline:
            stop = self._wait(-1, WAIT_ALL | os.WNOHANG)
            if stop[0]:
                return stop
            os.sched_yield()
            now = monotonic()
            if (lost := now - deadline) > _LOST_SECONDS:
                self._rests_until = now + min(lost * _REST_FACTOR, _LONGEST_REST_SECONDS)
        return self._wait(-1, WAIT_ALL)

    def stop_now(self, pid: int = -1) -> tuple[int, int]:
        return self._wait(pid, WAIT_ALL | os.WNOHANG)

    def _peek(self, pid: int, options: int) -> tuple[int, int]:
        """A stop that is only peeked at ends all the same when the tracee is resumed."""
        found = os.waitid(os.P_ALL if pid < 0 else os.P_PID, max(pid, 0), _PEEK | options)
        if found is None:
            return NO_STOP
        pid, _, _, status, code = found
        # After an exec by a second thread, ptrace refuses all until the stop has been taken.
        if code == os.CLD_TRAPPED and status >> 8 != EVENT_EXEC:
            return pid, status << 8 | 0x7F
        if pid != self._held or code == os.CLD_TRAPPED:
            return os.waitpid(pid, WAIT_ALL)
        return pid, status << 8 if code == os.CLD_EXITED else status


def readable(descriptors: Collection[int], *, or_a_stop: bool, seconds: float | None) -> list[int]:
    """Those that can be read. SIGCHLD must be blocked."""
    poller, stops = select.poll(), _stop_signals(os.getpid())
    for descriptor in (*descriptors, stops) if or_a_stop else descriptors:
        poller.register(descriptor, select.POLLIN)
    ready = [descriptor for descriptor, _ in poller.poll(seconds and seconds * 1000)]
    if stops in ready:
        os.read(stops, 1024)
        ready.remove(stops)
    return ready


_signal_descriptors: dict[int, int] = {}


def _stop_signals(pid: int) -> int:
    """One for each process, since a worker closes what it inherits."""
    if pid not in _signal_descriptors:
        mask = (ctypes.c_ulong * 16)(1 << signal.SIGCHLD - 1)
        _signal_descriptors[pid] = checked(libc.signalfd(-1, mask, os.O_CLOEXEC))
    return _signal_descriptors[pid]
