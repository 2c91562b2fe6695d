"""All that one write will do, in the form that its journal holds."""

from __future__ import annotations

import os
from stat import S_IMODE, S_ISDIR

from snapcache.writing.attributes import write_attributes
from snapcache.writing.entries import status_of
from snapcache.writing.steps import KINDS, likeness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from snapcache.writing.steps import Likeness, Removal

    # What is there, then the mode, the mtime and the further attributes that it is to get.
    Adjustment = tuple[Likeness | None, int | None, int | None, dict[str, bytes]]

COMMITTED = "committed"
# In place of an mtime: the kernel stamps the file.
NOW = -(1 << 64)


class Schedule:
    """Its journal has up to three entries: `planned()`, `staged()` and COMMITTED."""

    def __init__(self) -> None:
        self.steps: list[Removal] = []
        # Folders that must be made writable for a while, with their modes.
        self.opened: dict[bytes, int] = {}
        # Made after the commit, since a mode may forbid writing and a write moves an mtime.
        self.adjustments: dict[bytes, Adjustment] = {}
        # When the staging ended; 0 until then.
        self.staged_ns = 0
        self.is_committed = False
        # Paths that could not be given an extended attribute.
        self.stripped: list[bytes] = []

    def planned(self) -> object:
        steps = [(KINDS.index(type(s)), s.target, s.spare, s.before) for s in self.steps]
        return steps, self.opened, self.adjustments

    def staged(self) -> object:
        return self.staged_ns, [step.after for step in self.steps]

    @staticmethod
    def from_journal(entries: Sequence[Any]) -> Schedule:
        """Without the steps whose folders are now reached through a link."""
        schedule = Schedule()
        steps, schedule.opened, schedule.adjustments = entries[0]
        schedule.steps = [KINDS[kind](*fields) for kind, *fields in steps]
        if len(entries) > 1:
            schedule.staged_ns, afters = entries[1]
            for step, after in zip(schedule.steps, afters, strict=True):
                step.after = after
        schedule.is_committed = entries[-1] == COMMITTED
        schedule.steps = [step for step in schedule.steps if _is_direct(step.target)]
        for paths in (schedule.opened, schedule.adjustments):
            for path in [path for path in paths if not _is_direct(path)]:
                del paths[path]
        return schedule

    def open_folders(self) -> None:
        for folder, mode in sorted(self.opened.items()):
            if (status := status_of(folder)) and S_ISDIR(status.st_mode):
                os.chmod(folder, mode | 0o700)

    def undo(self, begun: int | None = None) -> list[bytes]:
        """Of the first steps, or all. Returns the names of old versions that could not go back."""
        kept = []
        if self.staged_ns:
            kept = [
                s.keep_old() for s in reversed(self.steps[:begun]) if not s.undo(self.staged_ns)
            ]
        self._discard()
        return kept

    def finish(self) -> None:
        """After the commit. Only here is anything of the user's deleted."""
        self._discard()
        for path in sorted(self.adjustments, reverse=True):
            self._adjust(path, *self.adjustments[path])

    def _discard(self) -> None:
        for step in self.steps:
            step.discard()
        for folder, mode in sorted(self.opened.items(), reverse=True):
            if (status := status_of(folder)) and S_ISDIR(status.st_mode):
                os.chmod(folder, mode)

    def _adjust(
        self,
        path: bytes,
        before: Likeness | None,
        mode: int | None,
        mtime_ns: int | None,
        attributes: dict[str, bytes],
    ) -> None:
        status, now = (found := status_of(path)), likeness(found)
        if not status or not before or not now:
            return
        # A file that has been edited since must not get an older time.
        if not S_ISDIR(status.st_mode) if S_ISDIR(before[0]) else now[1:] != before[1:]:
            return
        if write_attributes(path, attributes):
            self.stripped.append(path)
        if mode is not None and mode != S_IMODE(status.st_mode):
            os.chmod(path, mode)
        if mtime_ns == NOW:
            os.utime(path)
        elif mtime_ns is not None and mtime_ns != status.st_mtime_ns:
            try:
                os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)
            except PermissionError:
                # Another user's file can only be given the present time.
                if os.access(path, os.W_OK):
                    os.utime(path, follow_symlinks=False)


def _is_direct(path: bytes) -> bool:
    folder = os.path.dirname(path)
    return os.path.realpath(folder) == folder
