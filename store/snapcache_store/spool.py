"""Holds many small blobs on disk, and gives them back in the order of their digests.

Digests are random, so a commit of a few thousand blobs rewrites pages all over the table. Over a
large tree that takes quadratic time, and trebles the file. In order, each page is written once.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator

from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.files import write_all

_MOST_BLOBS = 300_000
_MOST_BYTES = 1 << 30

# A blob's bytes, or else its finished entry.
Held = tuple[bytes, bool]


class Spool:
    def __init__(self, folder: bytes) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size = 0
        # Each is a digest and then, in one number, the offset, the length and the flag.
        self._index: list[bytes] = []

    def is_full(self) -> bool:
        return len(self._index) > _MOST_BLOBS or self._size > _MOST_BYTES

    def add(self, blobs: dict[Digest, Held]) -> None:
        write_all(self._file.fileno(), b"".join(data for data, _ in blobs.values()))
        for digest, (data, is_entry) in blobs.items():
            place = self._size << 32 | len(data) << 1 | is_entry
            self._index.append(digest + place.to_bytes(8, "little"))
            self._size += len(data)

    def in_order(self) -> Iterator[tuple[Digest, Held]]:
        self._index.sort()
        for row in self._index:
            place = int.from_bytes(row[DIGEST_SIZE:], "little")
            data = os.pread(self._file.fileno(), place >> 1 & 0x7FFFFFFF, place >> 32)
            yield Digest(row[:DIGEST_SIZE]), (data, bool(place & 1))

    def close(self) -> None:
        self._file.close()
