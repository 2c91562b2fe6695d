"""Packs: blobs on their way between stores. See FORMAT.md.

A pack is items, end to end, and nothing else. Each item names and proves itself, so any run of
whole items, such as a byte range of a pack, is a pack too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from struct import Struct
from typing import BinaryIO

from snapcache_store.blobs import MAX_IN_MEMORY, Blobs, joined_chunks
from snapcache_store.digest import Digest
from snapcache_store.entries import (
    CHUNKED,
    HEADER_SIZE,
    TABLE,
    chunks_in,
    content_of,
    damaged,
    missing,
    size_in,
)
from snapcache_store.errors import DamagedError

# The blob's digest, and the length of its entry.
_HEAD = Struct("<32sI")
# Room for the chunk list of the largest blob.
MAX_ITEM_SIZE = 9 << 20

Read = Callable[[int], bytes]


def pack_item(blobs: Blobs, digest: Digest) -> bytes:
    """One stored blob as an item, checked, and not compressed a second time."""
    entry = blobs.with_payload(digest, blobs.database.get(TABLE + digest))
    _check(digest, entry)
    return _HEAD.pack(digest, len(entry)) + entry


def read_items(read: Read) -> Iterator[tuple[Digest, bytes]]:
    """The digest and the unchecked entry of each item, until `read` gives nothing."""
    while first := read(1):
        digest, length = _parse_head(first + read_exactly(read, _HEAD.size - 1))
        yield digest, read_exactly(read, length)


def store_items(blobs: Blobs, items: Iterable[tuple[Digest, bytes]]) -> None:
    """Check and store items. A blob's chunks must be stored already, or come before it."""
    with blobs.writer() as writer:
        for digest, entry in items:
            _check(digest, entry)
            if entry[0] == CHUNKED:
                writer.flush()
                for _ in joined_chunks(digest, entry, blobs.read_chunk):
                    pass
            writer.add_entry(digest, entry)


def read_exactly(read: Read, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := read(size)):
            raise DamagedError("it is cut short")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


class PackFile:
    """The blobs of a pack that lies between two offsets of a file, read without storing them."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file = file
        self._offsets: dict[Digest, int] = {}
        while start < end:
            digest, length = self._head_at(start)
            self._offsets[digest] = start
            start += _HEAD.size + length
        if start != end:
            raise DamagedError("it is cut short")

    def entry(self, digest: Digest) -> bytes:
        """Unchecked."""
        if digest not in self._offsets:
            raise missing(digest)
        return read_exactly(self._file.read, self._head_at(self._offsets[digest])[1])

    def describe(self, digest: Digest) -> tuple[int, list[Digest]]:
        entry = self.entry(digest)
        return size_in(entry), chunks_in(digest, entry)

    def get(self, digest: Digest, limit: int = MAX_IN_MEMORY) -> bytes:
        entry = self.entry(digest)
        if entry[0] != CHUNKED:
            return content_of(digest, entry)
        return b"".join(joined_chunks(digest, entry, self._read_chunk, limit))

    def check(self, digest: Digest) -> None:
        entry = self.entry(digest)
        _check(digest, entry)
        if entry[0] == CHUNKED:
            for _ in joined_chunks(digest, entry, self._read_chunk):
                pass

    def _read_chunk(self, digest: Digest) -> bytes:
        return content_of(digest, self.entry(digest))

    def _head_at(self, offset: int) -> tuple[Digest, int]:
        self._file.seek(offset)
        return _parse_head(read_exactly(self._file.read, _HEAD.size))


def _parse_head(head: bytes) -> tuple[Digest, int]:
    digest, length = _HEAD.unpack(head)
    if not HEADER_SIZE <= length <= MAX_ITEM_SIZE - _HEAD.size:
        raise damaged(digest)
    return digest, length


def _check(digest: Digest, entry: bytes) -> None:
    if not chunks_in(digest, entry):
        content_of(digest, entry)
