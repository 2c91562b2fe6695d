"""Tells a snapcache that another one observes it, with no change to the environment."""

import errno
import os

# No process has this id, so only our seccomp filter answers anything but ESRCH.
PROBE_PID = 0x736E6170
PROBE_ANSWER = errno.EALREADY


def is_observed() -> bool:
    try:
        os.getpgid(PROBE_PID)
    except OSError as error:
        return error.errno == PROBE_ANSWER
    return False
