"""Notices that something else has cleaned the folder which holds a command's changes.

A copy lacks a file whether the command or a cleaner deleted it. The canary is older than any file
beside it, in every timestamp, so a cleaner that goes by age can't take one and leave the canary.
"""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError

_CANARY, _WITNESS = b"/canary", b"/watched"


class ScratchChangedError(SnapcacheError):
    def __init__(self, folder: bytes) -> None:
        super().__init__(
            f"something else removed files from {os.fsdecode(folder)} while the command used it, "
            "so nothing was written or stored; keep cleaners out of there, and run it again"
        )


class Canary:
    """A folder that lasts also has a young witness, which says that it was given a canary."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._is_placed = os.path.exists(folder + _CANARY)
        if not self._is_placed and os.path.exists(folder + _WITNESS):
            raise SnapcacheError(
                f"something else has removed files of the fork in {os.fsdecode(folder)}; take "
                "what you need from there, and remove the fork with `snapcache forks rm`"
            )
        try:
            if not self._is_placed:
                _touch(folder + _CANARY, (0, 0))
                self._is_placed = True
            _touch(folder + _WITNESS, None)
        except OSError:
            pass  # on a full disk, a fork must still be able to give up its changes

    def check(self, content: bytes) -> None:
        """`content` is the folder that it guards."""
        is_gone = self._is_placed and not os.path.exists(self._folder + _CANARY)
        if is_gone or not os.path.isdir(content):
            raise ScratchChangedError(self._folder)


def _touch(path: bytes, times: tuple[int, int] | None) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    os.utime(path, times)
