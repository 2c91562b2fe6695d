"""Brings a fork's own changes to the workspace."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Collection, Container, Sequence

from snapcache.backends.clock import file_clock_after
from snapcache.backends.contract import Difference
from snapcache.backends.stack import Stack
from snapcache.backends.write_back import ConflictError, write_back
from snapcache.forks.unseen import unseen_files


def within_any(path: bytes, roots: Collection[bytes]) -> bytes:
    """The one of `roots` that the path is in, or empty."""
    while path and path not in roots:
        path = path.rpartition(b"/")[0]
    return path


def apply_changes(
    differences: Sequence[Difference],
    beneath: Stack,
    outputs: Collection[bytes],
    since_ns: Callable[[bytes], int],
    applied: Container[bytes] = (),
) -> list[bytes]:
    """Returns the `outputs` whose changes were left out: part of an install would spoil another.

    The last two are for `unseen_files`. Raises ConflictError once all else is applied.
    """
    skipped = {within_any(path, outputs) for path, _ in differences} - {b""}
    wanted = [change for change in differences if not within_any(change[0], skipped)]
    now_ns = file_clock_after(time.time_ns())
    unseen = unseen_files((path for path, _ in wanted), beneath, since_ns, applied)
    contested = [change for change in wanted if within_any(change[0], unseen)]
    free = [change for change in wanted if not within_any(change[0], unseen)]
    conflicts: list[bytes] = []
    # Half of the changes would be worse than a late Ctrl-C.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        # Every file is newer than time 0, and so is kept.
        for changes, newer_ns in ((contested, 0), (free, now_ns)):
            try:
                write_back(changes, beneath.base, newer_ns)
            except ConflictError as error:
                conflicts += error.paths
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if conflicts:
        raise ConflictError(sorted(conflicts))
    return sorted(skipped)
