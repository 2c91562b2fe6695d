"""Remembers files' digests by their stat, so that an unchanged file is not read again."""

from __future__ import annotations

import os
import time

from snapcache_store.digest import DIGEST_SIZE, READ_FLAGS, Digest, digest_bytes, digest_descriptor
from snapcache_store.errors import StoreError
from snapcache_store.files import signature

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache_store.database import Database

TABLE = b"s"
# A second write within one tick of the file system's clock leaves the stat as it was. The
# coarsest clock (FAT) ticks every 2 s, so a file changed more lately than this is not remembered.
RACY_NS = 2_500_000_000
_LONGEST_KEY = 400
_SAVE_BATCH = 20_000


class StatCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries: dict[bytes, bytes | None] = {}
        self._learned: dict[bytes, bytes] = {}
        self._trusted_before = time.time_ns() - RACY_NS

    def prefetch(self, paths: Iterable[bytes]) -> None:
        """Load many entries in one transaction."""
        wanted = [path for path in paths if path not in self._entries]
        found = self._database.get_many(map(_key, wanted))
        self._entries.update(zip(wanted, found, strict=True))

    def lookup(self, path: bytes, status: os.stat_result) -> Digest | None:
        try:
            entry = self._entries[path]
        except KeyError:
            entry = self._database.get(_key(path))
        if entry is not None and entry[DIGEST_SIZE:] == signature(status):
            return entry[:DIGEST_SIZE]  # type: ignore[return-value]
        return None

    def remember(self, path: bytes, status: os.stat_result, digest: Digest) -> None:
        """`status` must have been seen both before and after the bytes were read."""
        if status.st_ctime_ns < self._trusted_before:
            self._entries[path] = self._learned[_key(path)] = digest + signature(status)
            if len(self._learned) >= _SAVE_BATCH:
                self.save()
                self._entries.clear()

    def digest(self, path: bytes, status: os.stat_result, source: bytes = b"") -> Digest | None:
        """The digest of the file that `status` describes, or None if it has changed since.

        `source` is where to read it, if not at `path`. Raises OSError if it can't be read.
        """
        digest = self.lookup(path, status)
        if digest is not None:
            return digest
        descriptor = os.open(source or path, READ_FLAGS)
        try:
            digest = digest_descriptor(descriptor, status.st_size)
            if signature(os.fstat(descriptor)) != signature(status):
                return None
        finally:
            os.close(descriptor)
        self.remember(path, status, digest)
        return digest

    def save(self) -> None:
        """Keep what was learned. A failure only costs hashing again."""
        learned, self._learned = self._learned, {}
        try:
            self._database.write(learned)
        except StoreError:
            pass


def is_current(path: bytes, entry: bytes) -> bool:
    """Whether an entry of the table could still be of use."""
    try:
        return entry[DIGEST_SIZE:] == signature(os.lstat(path))
    except (OSError, ValueError):
        return False


def _key(path: bytes) -> bytes:
    return TABLE + (path if len(path) <= _LONGEST_KEY else b"#" + digest_bytes(path))
