"""Blobs: bytes named by their digest, and checked against it whenever they are read."""

from __future__ import annotations

import os

from blake3 import blake3

from snapcache_store.compression import compress, decompress
from snapcache_store.digest import DIGEST_SIZE, Digest, digest_bytes
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.files import sync_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import BinaryIO

    from snapcache_store.database import Database

TABLE = b"b"
# An entry is one of these forms, the blob's size in 8 bytes, and a payload.
RAW, COMPRESSED, IN_FILE, CHUNKED = range(4)
HEADER_SIZE = 9

# Below this, compression saves less than loading zstd costs a hit.
_COMPRESS_FROM = 512
INLINE_LIMIT = 256 << 10
AVERAGE_CHUNK = 1 << 20
CHUNK_LIMIT = 4 << 20
_COMMIT_BYTES = 8 << 20
_READ_BATCH = 128


class Blobs:
    def __init__(self, database: Database, *, durable: bool) -> None:
        self.database = database
        self.durable = durable

    def writer(self) -> BlobWriter:
        return BlobWriter(self)

    def put(self, data: bytes) -> Digest:
        with self.writer() as writer:
            return writer.add(data)

    def has(self, digest: Digest) -> bool:
        return self.database.get(TABLE + digest) is not None

    def get(self, digest: Digest) -> bytes:
        return b"".join(self.stream(digest))

    def get_many(self, digests: Sequence[Digest]) -> Iterator[bytes]:
        """Whole blobs, in order, with few transactions. For blobs known to fit in memory."""
        for start in range(0, len(digests), _READ_BATCH):
            batch = digests[start : start + _READ_BATCH]
            entries = self.database.get_many([TABLE + digest for digest in batch])
            for digest, entry in zip(batch, entries, strict=True):
                if entry and entry[0] == CHUNKED:
                    yield self.get(digest)
                else:
                    yield self._expand(digest, entry)

    def stream(self, digest: Digest) -> Iterator[bytes]:
        """A blob of any size, in pieces. The whole is proven only once the last piece is taken."""
        entry = self.database.get(TABLE + digest)
        if not entry or entry[0] != CHUNKED:
            yield self._expand(digest, entry)
            return
        hasher = blake3()
        try:
            for chunk in chunks_in(entry):
                piece = self._expand(chunk, self.database.get(TABLE + chunk))
                hasher.update(piece)
                yield piece
            if hasher.digest() != digest:
                raise DamagedError(f"blob {digest.hex()[:12]} is damaged")
        except DamagedError:
            self._discard(digest)
            raise

    def file_path(self, digest: Digest) -> bytes:
        name = digest.hex().encode()
        return b"%s/blobs/%s/%s" % (self.database.folder, name[:2], name[2:])

    def _expand(self, digest: Digest, entry: bytes | None) -> bytes:
        if not entry:
            raise DamagedError(f"blob {digest.hex()[:12]} is missing")
        form, size, data = entry[0], size_in(entry), entry[HEADER_SIZE:]
        try:
            if form == IN_FILE:
                data = self._read_file(digest)
            if form != RAW and size <= CHUNK_LIMIT:
                data = decompress(data, size)
            if digest_bytes(data) != digest:
                raise DamagedError(f"blob {digest.hex()[:12]} is damaged")
        except DamagedError:
            self._discard(digest)
            raise
        return data

    def _read_file(self, digest: Digest) -> bytes:
        try:
            with open(self.file_path(digest), "rb") as file:
                return file.read(2 * CHUNK_LIMIT)
        except FileNotFoundError:
            raise DamagedError(f"blob {digest.hex()[:12]} is missing") from None

    def _discard(self, digest: Digest) -> None:
        """Forget a bad blob, or the next writer would take it for stored."""
        try:
            self.database.write({TABLE + digest: None})
        except StoreError:
            pass


class BlobWriter:
    """Adds blobs in few commits and bounded memory. They are readable once the block ends."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._pending: dict[bytes, tuple[bytes, bool]] = {}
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
        self._pending[digest] = (data, raw)
        self._pending_bytes += len(data) + 256
        if self._pending_bytes >= _COMMIT_BYTES:
            self.flush()
        return digest

    def add_file(self, path: bytes) -> tuple[Digest, int]:
        """Store a file; return its digest and size."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb", buffering=0) as file:
            if os.fstat(descriptor).st_size > AVERAGE_CHUNK:
                return self.add_stream(file)
            data = file.read()
        return self.add(data), len(data)

    def add_stream(self, stream: BinaryIO) -> tuple[Digest, int]:
        """Cut by content, so that a small change to a large file stores little."""
        from pyfastcdc import FastCDC

        hasher = blake3()
        chunks, size = [], 0
        for chunk in FastCDC(AVERAGE_CHUNK, max_size=CHUNK_LIMIT).cut_stream(stream):
            data = bytes(chunk.data)
            hasher.update(data)
            chunks.append(self.add(data))
            size += len(data)
        if len(chunks) <= 1:
            return (chunks[0] if chunks else self.add(b"")), size
        digest = Digest(hasher.digest())
        self.add_chunk_list(digest, size, chunks)
        return digest, size

    def add_chunk_list(self, digest: Digest, size: int, chunks: Iterable[Digest]) -> None:
        self.flush()
        self._blobs.database.write({TABLE + digest: _entry(CHUNKED, size, b"".join(chunks))})

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        stored = self._blobs.database.get_many([TABLE + digest for digest in pending])
        self._blobs.database.write(
            {
                TABLE + digest: self._encode(Digest(digest), data, raw)
                for (digest, (data, raw)), entry in zip(pending.items(), stored, strict=True)
                if not self._is_whole(Digest(digest), entry)
            }
        )

    def _is_whole(self, digest: Digest, entry: bytes | None) -> bool:
        if not entry:
            return False
        return entry[0] != IN_FILE or os.path.exists(self._blobs.file_path(digest))

    def _encode(self, digest: Digest, data: bytes, raw: bool) -> bytes:
        if raw or len(data) < _COMPRESS_FROM:
            return _entry(RAW, len(data), data)
        frame = compress(data)
        if len(frame) <= INLINE_LIMIT:
            return _entry(COMPRESSED, len(data), frame)
        self._write_file(self._blobs.file_path(digest), frame)
        return _entry(IN_FILE, len(data), b"")

    def _write_file(self, path: bytes, frame: bytes) -> None:
        folder = os.path.dirname(path)
        os.makedirs(folder, 0o700, exist_ok=True)
        partial = b"%s.%s.partial" % (path, os.urandom(6).hex().encode())
        try:
            with open(partial, "xb") as file:
                file.write(frame)
                if self._blobs.durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.rename(partial, path)
        except BaseException:
            if os.path.exists(partial):
                os.unlink(partial)
            raise
        if self._blobs.durable:
            sync_folder(folder)
            sync_folder(os.path.dirname(folder))


def size_in(entry: bytes) -> int:
    return int.from_bytes(entry[1:HEADER_SIZE], "little")


def chunks_in(entry: bytes) -> list[Digest]:
    """The chunks that a table entry names; none unless its form is CHUNKED."""
    if entry[0] != CHUNKED:
        return []
    starts = range(HEADER_SIZE, len(entry), DIGEST_SIZE)
    return [Digest(entry[start : start + DIGEST_SIZE]) for start in starts]


def _entry(form: int, size: int, payload: bytes) -> bytes:
    return bytes((form,)) + size.to_bytes(8, "little") + payload
