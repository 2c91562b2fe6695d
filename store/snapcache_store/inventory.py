"""What a store holds, and what each part costs on disk. No blob's bytes are read for it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from snapcache_store.closure import closure
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.entries import (
    CHUNKED,
    IN_FILE,
    TABLE,
    chunks_in,
    is_plausible,
    missing,
    size_in,
)
from snapcache_store.errors import DamagedDatabaseError, DamagedError
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_PAGE = os.sysconf("SC_PAGE_SIZE")
_PAGE_HEADER = 16
_NODE_HEADER = 12
_WITH_BRANCHES = 1.05


class Inventory:
    def __init__(self, store: Store) -> None:
        self._blobs = store.blobs
        self._sizes: dict[Digest, int] = {}
        self._chunk_lists: dict[Digest, bytes] = {}
        # Bytes on disk for each blob, once the database is compact.
        self.costs: dict[Digest, int] = {}
        # Bytes on disk for each blob that is a file.
        self.files: dict[Digest, int] = {}
        # Each file in the folder of blobs that no entry names, with its bytes on disk.
        self.strays = dict(_blob_files(store))
        for key, entry in store.database.scan(TABLE):
            digest = Digest(key)
            if not is_plausible(entry):
                continue
            cost = row_cost(1 + len(key), len(entry))
            if entry[0] == IN_FILE:
                on_disk = self.strays.pop(store.blobs.file_path(digest), None)
                if on_disk is None:
                    continue
                self.files[digest] = on_disk
                cost += on_disk + _PAGE  # its folder may hold nothing else
            elif entry[0] == CHUNKED:
                self._chunk_lists[digest] = entry
            self._sizes[digest], self.costs[digest] = size_in(entry), cost

    def get(self, digest: Digest, limit: int) -> bytes:
        if digest not in self._sizes:
            raise missing(digest)
        return self._blobs.get(digest, limit)

    def describe(self, digest: Digest) -> tuple[int, list[Digest]]:
        if digest not in self._sizes:
            raise missing(digest)
        entry = self._chunk_lists.get(digest)
        return self._sizes[digest], chunks_in(digest, entry) if entry else []

    def forget(self, digest: Digest) -> None:
        """From now on it counts as missing."""
        self._sizes.pop(digest, None)

    def closure_of(self, ref: Ref | None) -> list[Digest] | None:
        """None unless the ref is sound and all that it names is there."""
        try:
            return None if ref is None else list(closure(self, ref))
        except DamagedDatabaseError:
            raise
        except DamagedError:
            return None


def row_cost(key_size: int, value_size: int) -> int:
    """A row's share of a compact LMDB file, erring on the high side."""
    room = _PAGE - _PAGE_HEADER
    node = _NODE_HEADER + key_size + value_size
    if node > room // 2:
        pages = -(-(value_size + _PAGE_HEADER) // _PAGE)
        return pages * _PAGE + row_cost(key_size, DIGEST_SIZE)
    # Among rows of its own size, or among mixed ones, where half a row is lost on each page.
    share = max(1 / (room // node), node / (room - node / 2))
    return int(share * _PAGE * _WITH_BRANCHES) + 1


def _blob_files(store: Store) -> Iterator[tuple[bytes, int]]:
    for folder, _, names in os.walk(store.blobs.folder):
        for name in names:
            try:
                status = os.lstat(path := folder + b"/" + name)
            except FileNotFoundError:
                continue
            yield path, max(status.st_blocks * 512, status.st_size)
