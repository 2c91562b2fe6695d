"""Brings a fork's own changes to the workspace."""

from __future__ import annotations

import signal
from collections.abc import Collection, Sequence

from snapcache.backends.contract import Difference
from snapcache.backends.write_back import write_back


def within_any(path: bytes, roots: Collection[bytes]) -> bytes:
    """The one of `roots` that the path is in, or empty."""
    while path and path not in roots:
        path = path.rpartition(b"/")[0]
    return path


def apply_changes(
    differences: Sequence[Difference], workspace: bytes, since_ns: int, outputs: Collection[bytes]
) -> list[bytes]:
    """Returns the `outputs` whose changes were left out: part of an install would spoil another.

    Raises ConflictError once all else is applied.
    """
    skipped = {within_any(path, outputs) for path, _ in differences} - {b""}
    wanted = [change for change in differences if not within_any(change[0], skipped)]
    # Half of the changes would be worse than a late Ctrl-C.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        write_back(wanted, workspace, since_ns)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return sorted(skipped)
