"""Decides which subtasks may be replayed. The user asked to cache the command, not each program."""

from __future__ import annotations

import os

from snapcache.capture.tools.subtasks import UNLISTED
from snapcache.paths import some_of
from snapcache.reasons import Reason, UncacheableError
from snapcache.records import record as kinds
from snapcache.records.record import Record

# Seconds of CPU. What tells the time or makes a name takes less than the first.
HEAVY_SECONDS = 0.5
# Below this a replay saves nothing.
LIGHT_SECONDS = 0.02
# The grounds for a record of a program that is on no list. A light one serves only once proven.
HEAVY, LIGHT, PROVEN = "heavy", "light", "proven"


def grounds_for(standing: str, cpu_seconds: float, idle_seconds: float) -> str:
    """Raises UncacheableError if there are none."""
    if standing != UNLISTED:
        return standing
    if cpu_seconds >= HEAVY_SECONDS:
        return HEAVY
    if cpu_seconds < LIGHT_SECONDS:
        raise UncacheableError(Reason.NOT_WORTH_IT, "did next to nothing by itself")
    if idle_seconds > cpu_seconds:
        raise UncacheableError(Reason.NOT_WORTH_IT, "mostly waited")
    return LIGHT


def difference(earlier: Record, later: Record) -> str:
    """What two runs from equal inputs gave differently; empty if nothing."""
    first, second = _results(earlier), _results(later)
    unequal = sorted(path for path in {*first, *second} if first.get(path) != second.get(path))
    # A log may name its checkout.
    if earlier.log != later.log and earlier.workspace == later.workspace:
        unequal.append(b"its log")
    return some_of(list(map(os.fsdecode, unequal))) if unequal else ""


def _results(record: Record) -> dict[bytes, tuple[bytes, bool]]:
    """Whether a folder is made, and how a file is written, depends on the old outputs."""
    return {
        change.path: (change.content, bool(change.mode & 0o100))
        for change in record.changes
        if change.action not in (kinds.MAKE_FOLDER, kinds.DELETE)
    }
