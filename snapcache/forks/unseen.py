"""Finds the workspace's files that a fork has never seen, and so must not overwrite or delete."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable
from functools import cache
from stat import S_ISDIR

from snapcache.backends.stack import Stack
from snapcache.forks.comparing import is_unchanged


def unseen_files(
    paths: Iterable[bytes],
    beneath: Stack,
    since_ns: Callable[[bytes], int],
    applied: Container[bytes] = (),
) -> set[bytes]:
    """`since_ns` is when the fork last saw a path. `applied` it has written there itself."""

    @cache
    def status_of(path: bytes) -> os.stat_result | None:
        """Only what is reached through folders alone."""
        if parent := os.path.dirname(path):
            above = status_of(parent)
            if above is None or not S_ISDIR(above.st_mode):
                return None
        try:
            return os.lstat(beneath.base + b"/" + path)
        except OSError:
            return None

    def moved_ns(folder: bytes) -> int:
        """Moving a folder leaves the ctimes within it, but parts its own from its mtime."""
        status = status_of(folder) if folder else None
        if status is None:
            return 0
        own = status.st_ctime_ns if status.st_ctime_ns != status.st_mtime_ns else 0
        return max(own, moved_ns(os.path.dirname(folder)))

    def is_unseen(path: bytes) -> bool:
        status = status_of(path)
        if status is None or S_ISDIR(status.st_mode):
            return False
        if max(status.st_ctime_ns, moved_ns(os.path.dirname(path))) >= since_ns(path):
            return True
        return path not in applied and _is_covered(path, beneath)

    return set(filter(is_unseen, paths))


def _is_covered(path: bytes, beneath: Stack) -> bool:
    """Whether a fork is shown something else, or nothing, for this file of the workspace."""
    own, shown = beneath.base + b"/" + path, beneath.find(path)
    return shown != own and (shown is None or not is_unchanged(shown, own))
