"""Waits for the next stop: by polling while a core is free, else asleep."""

import os
from time import monotonic

from snapcache.tracing.ptrace import WAIT_ALL

# Stops come in bursts, and waking from sleep adds about 10 µs to each.
_POLLING_SECONDS = 150e-6
# A yield that overruns that by this much has lost the core for a whole time slice.
_LOST_SECONDS = 150e-6
# Polling then rests for this many times the loss, so that a busy machine loses about 2%.
_REST_FACTOR = 50
_LONGEST_REST_SECONDS = 0.5


class Waiter:
    def __init__(self) -> None:
        self._rests_until = 0.0

    def next_stop(self) -> tuple[int, int]:
        """As `waitpid`, for any process or thread."""
        now = monotonic()
        deadline = now + _POLLING_SECONDS
        while self._rests_until <= now < deadline:
            stop = os.waitpid(-1, WAIT_ALL | os.WNOHANG)
            if stop[0]:
                return stop
            os.sched_yield()
            now = monotonic()
            if (lost := now - deadline) > _LOST_SECONDS:
                self._rests_until = now + min(lost * _REST_FACTOR, _LONGEST_REST_SECONDS)
        return os.waitpid(-1, WAIT_ALL)
