"""The file that says how far a write to one folder has come. Its lock keeps other writers out.

It lies in snapcache's data folder, where no command's outputs can forge one. Entries are appended,
and one that was cut counts as not written.
"""

from __future__ import annotations

import marshal
import os
import time

from snapcache.writing.errors import WriteError
from snapcache_store import locks
from snapcache_store.digest import digest_bytes
from snapcache_store.files import make_folders, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from snapcache.places import Places

# Long enough for another write of several gigabytes, but a stopped process must not hang us.
_PATIENCE_SECONDS = 120
_OPEN = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW


def journal_path(places: Places, folder: bytes) -> bytes:
    """Each user has their own, also where root shares a store."""
    return b"%s/%s-%d" % (places.writes, digest_bytes(folder).hex()[:32].encode(), os.geteuid())


def has_journal(places: Places, folder: bytes) -> bool:
    """Whether a write is under way or was cut short, and we could take it over."""
    return os.access(journal_path(places, folder), os.W_OK)


class Journal:
    """Where it can't be kept it does nothing, as a broken cache must not break a build."""

    def __init__(self, path: bytes, while_waiting: Callable[[], None]) -> None:
        self.path = path
        self._descriptor: int | None = None
        try:
            self._lock(while_waiting)
        except OSError:
            if os.path.isfile(path) and os.path.getsize(path):
                raise

    def entries(self) -> list[Any]:
        """Root obeys none that another user may have written."""
        found: list[Any] = []
        status = None if self._descriptor is None else os.fstat(self._descriptor)
        if status and status.st_size and (os.geteuid() or not status.st_uid):
            with open(self.path, "rb") as file:
                try:
                    while True:
                        found.append(marshal.load(file))
                except (EOFError, ValueError, TypeError):
                    pass
        return found

    def append(self, entry: Any) -> None:
        if self._descriptor is not None:
            try:
                write_all(self._descriptor, marshal.dumps(entry))
            except OSError:
                # One that lags behind would have a finished write undone.
                self.remove()

    def clear(self) -> None:
        if self._descriptor is not None and os.fstat(self._descriptor).st_size:
            os.ftruncate(self._descriptor, 0)

    def remove(self) -> None:
        if self._descriptor is not None:
            os.unlink(self.path)
            self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _lock(self, while_waiting: Callable[[], None]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        make_folders(os.path.dirname(self.path), sync=False)
        while self._descriptor is None:
            descriptor = os.open(self.path, _OPEN, 0o600)
            try:
                # Its last holder may have removed it.
                is_ours = locks.try_acquire(descriptor, exclusive=True, patience=0.1)
                if is_ours and os.fstat(descriptor).st_nlink:
                    self._descriptor = descriptor
                elif time.monotonic() > deadline:
                    raise WriteError("another snapcache has been writing there for minutes")
                else:
                    while_waiting()
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
