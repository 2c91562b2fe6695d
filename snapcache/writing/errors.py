"""How a write can fail."""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError

# How far a write has come.
UNCHANGED = "no file was changed"
PARTLY_WRITTEN = "a part was written"
UNTIDY = "all files are in place, but the tidying up was cut short"


class WriteError(SnapcacheError):
    """The caller knows the remedy, and raises `advising` in its place."""

    def __init__(self, cause: str, extent: str = UNCHANGED, signal_number: int = 0) -> None:
        super().__init__(f"the write failed ({cause}), and {extent}")
        self.cause = cause
        self.extent = extent
        if signal_number:
            self.exit_code = -signal_number

    def advising(self, what: str, remedy: str, whereabouts: str = "") -> SnapcacheError:
        first = "" if self.exit_code < 0 else "mend that, and "
        parts = (f"writing {what} failed ({self.cause})", self.extent, whereabouts, first + remedy)
        error = SnapcacheError("; ".join(filter(None, parts)))
        error.exit_code = self.exit_code
        return error


class ChangedMeanwhileError(WriteError):
    """What was decided rests on a state that has passed. Deciding again may help."""

    def __init__(self, path: bytes) -> None:
        super().__init__(f"something else has changed {os.fsdecode(path)}")
