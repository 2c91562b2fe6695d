"""Lets one process do a slow thing, while the others that want the same wait for it."""

from __future__ import annotations

import fcntl
import os

from snapcache_store.files import open_own
from snapcache_store.store import version_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.places import Places

SETUPS, LAYERS, WORKSPACES = b"setups", b"layers", b"workspaces"


class WorkLock:
    """Locks one byte of a shared file, so that nothing is left to clear and no child inherits it.

    Each kind has its own file: closing a file drops all of a process's locks on it. Without a lock
    the work is only done twice, so a failure to take one is no error.
    """

    def __init__(
        self, places: Places, kind: bytes, digest: bytes, waiting: Callable[[], None] = lambda: None
    ) -> None:
        self._path = b"%s/%s.lock" % (version_folder(places.cache), kind)
        self._offset = int.from_bytes(digest[-7:])
        self._waiting = waiting
        self._file: int | None = None

    def __enter__(self) -> None:
        try:
            self._file = open_own(self._path, os.O_RDWR)
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._offset)
            except (BlockingIOError, PermissionError):
                self._waiting()
                fcntl.lockf(self._file, fcntl.LOCK_EX, 1, self._offset)
        except OSError:
            pass

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            os.close(self._file)
