"""Brings a fork's own changes to the workspace."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence

from snapcache.backends.contract import Difference
from snapcache.backends.sameness import is_same
from snapcache.backends.stack import Stack
from snapcache.backends.write_back import write_back
from snapcache.paths import within_any


def apply_changes(
    differences: Sequence[Difference],
    beneath: Stack,
    outputs: Container[bytes],
    *,
    since_ns: Callable[[bytes], int],
    folders: Mapping[bytes, int],
    applied: Container[bytes] = (),
) -> list[bytes]:
    """Returns the `outputs` whose changes were left out: part of an install would spoil another.

    `since_ns` and `folders` are as for `write_back`. `applied` are the files that this fork has
    put in the workspace before. Raises ConflictError once all else is applied.
    """

    def last_seen_ns(path: bytes) -> int:
        # Every file is newer than time 0, and so is kept.
        return 0 if path not in applied and _is_covered(path, beneath) else since_ns(path)

    skipped = {within_any(path, outputs) for path, _ in differences} - {b""}
    wanted = [change for change in differences if not within_any(change[0], skipped)]
    write_back(wanted, beneath.base, last_seen_ns, folders=folders)
    return sorted(skipped)


def _is_covered(path: bytes, beneath: Stack) -> bool:
    """Whether a fork is shown something else, or nothing, for this file of the workspace."""
    own, shown = beneath.base + b"/" + path, beneath.find(path)
    return shown != own and (shown is None or not is_same(shown, own))
