"""A copy of each durable ref, in a file of its own, by which its loss can be told and made good.

A receipt is named by its ref's checksum. It is written after the commit that sets the ref, and
removed before the commit that drops it. So a receipt that the database does not know proves that
the database has gone back in time.
"""

from __future__ import annotations

import os

from snapcache_store import locks
from snapcache_store.database import RECEIPT_FOLDER
from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.errors import DamagedError
from snapcache_store.files import make_folders, remove_tree, sync_folder, write_atomically
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import checked_ref

# For each name, the checksum of its receipt. Release 0.1.0 leaves these rows alone when it removes
# or replaces a ref, which tells that from a loss.
TABLE = b"k"


class Receipts:
    """Use it in a `with` block to keep all others from changing receipts or durable refs."""

    def __init__(self, store_folder: bytes) -> None:
        self._folder = store_folder + b"/" + RECEIPT_FOLDER
        self._lock: int | None = None

    def __enter__(self) -> Receipts:
        try:
            make_folders(self._folder, sync=False)
        except OSError:
            return self  # a full or read-only store goes without
        lock = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            locks.acquire(lock, exclusive=True)
        except BaseException:
            os.close(lock)
            raise
        self._lock = lock
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            # A child that was forked meanwhile may share the descriptor.
            locks.release(self._lock)
            os.close(self._lock)
            self._lock = None

    def checksums(self) -> set[bytes]:
        try:
            names = os.listdir(self._folder)
        except FileNotFoundError:
            return set()
        return {
            bytes.fromhex(name.decode())
            for name in names
            if len(name) == 2 * DIGEST_SIZE and not name.strip(b"0123456789abcdef")
        }

    def entries(self) -> dict[bytes, bytes]:
        """By name, the refs whose receipts prove themselves."""
        found = {}
        for checksum in self.checksums():
            try:
                with open(self._path(checksum), "rb") as file:
                    content = unpack(file.read())
            except (OSError, DamagedError):
                continue
            match content:
                case (bytes(name), bytes(body)) if checked_ref(name, checksum + body):
                    found[name] = checksum + body
        return found

    def add(self, name: bytes, entry: bytes) -> None:
        """It is not synced, and may fail: the ref is safe without it, and gc adds what lacks."""
        if self._lock is not None:
            content = pack((name, entry[DIGEST_SIZE:]))
            try:
                write_atomically(self._path(entry[:DIGEST_SIZE]), content, sync=False)
            except OSError:
                pass

    def remove(self, checksums: set[bytes]) -> None:
        paths = list(filter(os.path.lexists, map(self._path, checksums)))
        for path in paths:
            remove_tree(path)
        if paths:
            sync_folder(self._folder)

    def _path(self, checksum: bytes) -> bytes:
        return self._folder + b"/" + checksum.hex().encode()
