"""Brings a fork's own changes to the workspace."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from snapcache.backends.baseline import Baseline
from snapcache.backends.contract import Difference
from snapcache.backends.write_back import write_back
from snapcache.paths import within_any
from snapcache.places import Places


def apply_changes(
    differences: Sequence[Difference],
    baseline: Baseline,
    outputs: Container[bytes],
    places: Places,
    warn: Callable[[str], None],
    *,
    fork_lasts: bool = False,
) -> list[bytes]:
    """Returns the `outputs` whose changes were left out: part of an install would spoil another.

    The rest is as for `write_back`.
    """
    skipped = {within_any(path, outputs) for path, _ in differences} - {b""}
    wanted = [change for change in differences if not within_any(change[0], skipped)]
    write_back(wanted, baseline, places, warn, fork_lasts=fork_lasts)
    return sorted(skipped)
