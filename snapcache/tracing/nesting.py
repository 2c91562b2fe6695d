"""How a snapcache talks to another that observes it, with no change to the environment."""

import errno
import os

# No process has these ids, so only our seccomp filter answers anything but ESRCH.
PROBE_PID = 0x736E6170
PROBE_ANSWER = errno.EALREADY
# Wishes: the next program of this process is a subtask; or nothing that it starts is one.
DECLARED, EXEMPT = PROBE_PID + 1, PROBE_PID + 2


def is_observed() -> bool:
    return _ask(PROBE_PID) == PROBE_ANSWER


def make_wish(wish: int) -> None:
    _ask(wish)


def _ask(pid: int) -> int | None:
    try:
        os.getpgid(pid)
    except OSError as error:
        return error.errno
    return None
