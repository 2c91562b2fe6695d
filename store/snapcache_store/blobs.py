"""Blobs: bytes named by their digest, and checked against it whenever they are read."""

from __future__ import annotations

import os

from blake3 import blake3

from snapcache_store.database import BLOB_FOLDER
from snapcache_store.digest import Digest
from snapcache_store.entries import (
    CHUNK_LIMIT,
    CHUNKED,
    COMPRESSED,
    IN_FILE,
    MAX_BLOB_SIZE,
    TABLE,
    chunks_in,
    content_of,
    damaged,
    make_entry,
    missing,
    size_in,
)
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator, Sequence

    from snapcache_store.database import Database
    from snapcache_store.writer import BlobWriter

MAX_IN_MEMORY = 512 << 20

_READ_BATCH = 128


class Blobs:
    def __init__(self, database: Database, *, durable: bool) -> None:
        self.database = database
        self.durable = durable
        self.folder = database.folder + b"/" + BLOB_FOLDER

    def writer(self) -> BlobWriter:
        from snapcache_store.writer import BlobWriter

        return BlobWriter(self)

    def put(self, data: bytes) -> Digest:
        with self.writer() as writer:
            return writer.add(data)

    def has(self, digest: Digest) -> bool:
        """Whether all its parts are there. Their bytes are not read."""
        entry = self.database.get(TABLE + digest)
        if not entry:
            return False
        if entry[0] == IN_FILE:
            return os.path.exists(self.file_path(digest))
        try:
            chunks = chunks_in(digest, entry)
        except DamagedError:
            return False
        return all(self.has(chunk) for chunk in chunks if chunk != digest)

    def lacking(self, digests: Collection[Digest]) -> set[Digest]:
        """Those of which `has` is false, with few transactions."""
        listed, lacking = list(digests), set()
        for start in range(0, len(listed), _READ_BATCH):
            batch = listed[start : start + _READ_BATCH]
            entries = self.database.get_many([TABLE + digest for digest in batch])
            for digest, entry in zip(batch, entries, strict=True):
                if not entry or (entry[0] in (IN_FILE, CHUNKED) and not self.has(digest)):
                    lacking.add(digest)
        return lacking

    def completed(self, beginnings: Sequence[bytes]) -> list[Digest | None]:
        """For each beginning of a digest, a listed blob that has it."""
        keys = self.database.first_keys([TABLE + beginning for beginning in beginnings])
        return [Digest(key[len(TABLE) :]) if key else None for key in keys]

    def is_sound(self, digest: Digest) -> bool:
        """Reads all of it."""
        try:
            for _ in self.stream(digest):
                pass
        except DamagedDatabaseError:
            raise
        except DamagedError:
            return False
        return True

    def get(self, digest: Digest, limit: int = MAX_IN_MEMORY) -> bytes:
        return b"".join(self.stream(digest, limit))

    def get_many(self, digests: Sequence[Digest]) -> Iterator[bytes]:
        """Whole blobs, in order, with few transactions. For blobs that should not be chunked."""
        for start in range(0, len(digests), _READ_BATCH):
            batch = digests[start : start + _READ_BATCH]
            entries = self.database.get_many([TABLE + digest for digest in batch])
            for digest, entry in zip(batch, entries, strict=True):
                if entry and entry[0] == CHUNKED:
                    yield self.get(digest)
                else:
                    yield self._expand(digest, entry)

    def stream(self, digest: Digest, limit: int = MAX_BLOB_SIZE) -> Iterator[bytes]:
        """A blob of any size, in pieces. The whole is proven only once the last piece is taken."""
        entry = self.database.get(TABLE + digest)
        if not entry or entry[0] != CHUNKED:
            yield self._expand(digest, entry)
        else:
            yield from joined_chunks(digest, entry, self.read_chunk, limit)

    def read_chunk(self, digest: Digest) -> bytes:
        return self._expand(digest, self.database.get(TABLE + digest))

    def describe(self, digest: Digest) -> tuple[int, list[Digest]]:
        """Its size and its chunks, as its entry states them."""
        entry = self.database.get(TABLE + digest)
        if not entry:
            raise missing(digest)
        return size_in(entry), chunks_in(digest, entry)

    def with_payload(self, digest: Digest, entry: bytes | None) -> bytes:
        """The entry in a form that needs no file. Unchecked."""
        if not entry:
            raise missing(digest)
        if entry[0] != IN_FILE:
            return entry
        try:
            with open(self.file_path(digest), "rb") as file:
                length = min(os.fstat(file.fileno()).st_size, 2 * CHUNK_LIMIT)
                return make_entry(COMPRESSED, size_in(entry), file.read(length))
        except FileNotFoundError:
            raise missing(digest) from None
        except OSError as error:
            raise StoreError(f"a blob can't be read ({error.strerror})") from error

    def file_path(self, digest: Digest) -> bytes:
        name = digest.hex().encode()
        return b"%s/%s/%s" % (self.folder, name[:2], name[2:])

    def _expand(self, digest: Digest, entry: bytes | None) -> bytes:
        try:
            return content_of(digest, self.with_payload(digest, entry))
        except DamagedError:
            # So that `has` stops vouching for it. The user's own data is left for fsck.
            if entry and entry[0] != CHUNKED and not self.durable:
                try:
                    self.database.write({TABLE + digest: None})
                except StoreError:
                    pass
            raise


def joined_chunks(
    digest: Digest, entry: bytes, read_chunk: Callable[[Digest], bytes], limit: int = MAX_BLOB_SIZE
) -> Iterator[bytes]:
    """The pieces of a CHUNKED entry: never more bytes than it states, or than `limit`."""
    chunks, remaining = chunks_in(digest, entry), size_in(entry)
    if remaining > limit:
        raise DamagedError(f"blob {digest.hex()[:12]} is larger than {limit >> 20:,} MiB")
    hasher = blake3()
    for chunk in chunks:
        piece = read_chunk(chunk)
        remaining -= len(piece)
        if remaining < 0:
            break
        hasher.update(piece)
        yield piece
    if remaining or hasher.digest() != digest:
        raise damaged(digest)
