"""Decides whether a subtask kept to itself, so that a replay could stand in for it."""

from __future__ import annotations

import os

from snapcache.process.subtasks.subtask import Ending
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.record import Record
from snapcache.tracing.streams import Identity, StreamUse
from snapcache.tracing.subtask_streams import LONGEST_LOG
from snapcache.tracing.trace import ALTERED, BUILDER, OPENED, TIMES_SET, UNLINKED, Trace


def check_run(ending: Ending, run: Trace, use: StreamUse, streams: dict[int, Identity]) -> None:
    """`streams` are its outputs that are files. Raises UncacheableError."""
    if ending.misuse:
        raise _open(f"it used {ending.misuse}")
    if use.frames is None:
        raise _open(f"its log is longer than {LONGEST_LOG >> 20} MiB")
    if use.has_locked:
        raise _open("it locked a file")
    inodes = {inode for _, inode in streams.values()}
    for touch in run.touches.values():
        if touch.roles & BUILDER:
            raise _open("it started a build tool, which must see the times of files")
        # A replay would make a copy, which has another time and is not what others hold open.
        if touch.mode and touch.flags & ALTERED and touch.flags & UNLINKED and touch.flags & OPENED:
            raise _open(f"it moved {os.fsdecode(touch.path)}")
        if touch.stamp.inode in inodes:
            raise _open(f"its output goes to {os.fsdecode(touch.path)}, which it uses")


def check_record(record: Record, run: Trace) -> None:
    """A replay keeps no times, and the rest of the command may look at them."""
    if record.orders:
        raise _open("it compares the times of files")
    for change in record.changes:
        touch = run.touches.get(os.path.join(record.workspace, change.path))
        if touch and touch.flags & TIMES_SET and os.path.lexists(touch.path):
            raise _open(f"it sets the time of {os.fsdecode(change.path)}")


def _open(how: str) -> UncacheableError:
    return UncacheableError(Reason.NOT_SELF_CONTAINED, how)
