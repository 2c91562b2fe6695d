"""The clock that stamps files."""

import sys
import time

_CLOCK_REALTIME_COARSE = 5


def file_clock() -> int:
    """Linux only. No file that is changed from now on has an earlier ctime."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def file_clock_after(moment_ns: int) -> int:
    """A time on the kernel's coarse clock, which stamps files, that parts before from after.

    A file changed before `moment_ns` has an earlier ctime, and one changed from now on has not.
    """
    if sys.platform != "linux":
        return time.time_ns()
    for _ in range(50):
        if (now := file_clock()) > moment_ns:
            break
        time.sleep(0.0005)
    return now
