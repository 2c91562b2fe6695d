"""Asks whether someone holds a lock on a file."""

import fcntl
import os
from _struct import pack

# A write lock on all of the file.
_QUESTION = pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def is_locked(path: bytes) -> bool:
    """flock can't be asked, only tried, so this holds that lock for an instant."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return fcntl.fcntl(descriptor, fcntl.F_GETLK, _QUESTION)[0] != fcntl.F_UNLCK
    except OSError:
        return True
    finally:
        os.close(descriptor)
