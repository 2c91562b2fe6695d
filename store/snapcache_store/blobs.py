"""Blobs: bytes named by their digest, and checked against it whenever they are read."""

from __future__ import annotations

import os

from blake3 import blake3

from snapcache_store.compression import compress
from snapcache_store.database import BLOB_FOLDER
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.entries import (
    CHUNK_LIMIT,
    CHUNKED,
    COMPRESSED,
    HEADER_SIZE,
    IN_FILE,
    MAX_BLOB_SIZE,
    RAW,
    SMALLEST_CHUNK,
    chunks_in,
    content_of,
    damaged,
    make_entry,
    missing,
    size_in,
)
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError
from snapcache_store.files import write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import BinaryIO

    from snapcache_store.database import Database

TABLE = b"b"
# Counts the bytes of blob files, so that a store's size is known without a walk.
FILE_BYTES = b"cfile-bytes"
INLINE_LIMIT = 256 << 10
MAX_IN_MEMORY = 512 << 20

# Below this, compression saves less than loading zstd costs a hit.
_COMPRESS_FROM = 512
_AVERAGE_CHUNK = 1 << 20
_COMMIT_BYTES = 8 << 20
_READ_BATCH = 128


class Blobs:
    def __init__(self, database: Database, *, durable: bool) -> None:
        self.database = database
        self.durable = durable
        self.folder = database.folder + b"/" + BLOB_FOLDER

    def writer(self) -> BlobWriter:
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


class BlobWriter:
    """Adds blobs in few commits and bounded memory. They are readable once the block ends.

    A blob that is stored already is checked, and replaced if it is damaged.
    """

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        # Each with its entry, or with None if it has still to be compressed.
        self._pending: dict[Digest, tuple[bytes, bytes | None]] = {}
        self._pending_bytes = 0

    def __enter__(self) -> BlobWriter:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None:
            self.flush()

    def add(self, data: bytes, *, raw: bool = False) -> Digest:
        """`raw` keeps the bytes inline and uncompressed, for what every hit reads."""
        if len(data) > CHUNK_LIMIT:
            import io

            return self.add_stream(io.BytesIO(data))[0]
        digest = digest_bytes(data)
        if raw or len(data) < _COMPRESS_FROM:
            self.add_entry(digest, make_entry(RAW, len(data), data))
        else:
            self._hold(digest, data, None)
        return digest

    def add_entry(self, digest: Digest, entry: bytes) -> None:
        """The caller has checked it. A CHUNKED entry must come after its chunks."""
        self._hold(digest, b"", entry)

    def add_file(self, path: bytes) -> tuple[Digest, int]:
        """Store a file; return its digest and size."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb", buffering=0) as file:
            size = os.fstat(descriptor).st_size
            _check_size(size)
            if size > CHUNK_LIMIT:
                return self.add_stream(file)
            data = file.read() or b""
        return self.add(data), len(data)

    def add_stream(self, stream: BinaryIO) -> tuple[Digest, int]:
        """Cut by content, so that a small change to a large file stores little."""
        from pyfastcdc import FastCDC

        cutter = FastCDC(_AVERAGE_CHUNK, min_size=SMALLEST_CHUNK, max_size=CHUNK_LIMIT)
        hasher = blake3()
        held: list[bytes] = []
        chunks: list[Digest] = []
        size = 0
        for chunk in cutter.cut_stream(stream):
            held.append(bytes(chunk.data))
            hasher.update(held[-1])
            size += len(held[-1])
            _check_size(size)
            if size > CHUNK_LIMIT:
                chunks += map(self.add, held)
                held.clear()
        if not chunks:
            return self.add(b"".join(held)), size
        digest = Digest(hasher.digest())
        self.add_entry(digest, make_entry(CHUNKED, size, b"".join(chunks)))
        return digest, size

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        database = self._blobs.database
        stored = database.get_many([TABLE + digest for digest in pending])
        entries, file_bytes = {}, 0
        for (digest, (data, entry)), found in zip(pending.items(), stored, strict=True):
            if found and (found == entry or self._is_sound(digest, found)):
                continue
            entry = entry or make_entry(COMPRESSED, len(data), compress(data))
            if entry[0] == COMPRESSED and len(entry) > INLINE_LIMIT:
                frame = entry[HEADER_SIZE:]
                write_atomically(self._blobs.file_path(digest), frame, sync=self._blobs.durable)
                entry = make_entry(IN_FILE, size_in(entry), b"")
                file_bytes += len(frame)
            entries[TABLE + digest] = entry
        database.write(entries, counts={FILE_BYTES: file_bytes} if file_bytes else None)

    def _hold(self, digest: Digest, data: bytes, entry: bytes | None) -> None:
        self._pending[digest] = (data, entry)
        self._pending_bytes += len(entry or data) + 256
        if self._pending_bytes >= _COMMIT_BYTES:
            self.flush()

    def _is_sound(self, digest: Digest, entry: bytes) -> bool:
        try:
            content_of(digest, self._blobs.with_payload(digest, entry))
        except StoreError:
            return False
        return True


def _check_size(size: int) -> None:
    if size > MAX_BLOB_SIZE:
        raise StoreError(f"a file is larger than {MAX_BLOB_SIZE >> 30} GiB, the most that it keeps")
