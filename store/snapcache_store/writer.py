"""Adds blobs to a store."""

from __future__ import annotations

import os

from blake3 import blake3

from snapcache_store.compression import compress, compress_all
from snapcache_store.digest import READ_FLAGS, Digest, digest_bytes, digest_descriptor
from snapcache_store.entries import (
    CHUNK_LIMIT,
    CHUNKED,
    COMPRESSED,
    FILE_BYTES,
    HEADER_SIZE,
    IN_FILE,
    INLINE_LIMIT,
    MAX_BLOB_SIZE,
    RAW,
    SMALLEST_CHUNK,
    TABLE,
    content_of,
    make_entry,
    size_in,
)
from snapcache_store.errors import StoreError
from snapcache_store.files import write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Container, Iterable
    from typing import BinaryIO, Protocol

    from snapcache_store.database import Database
    from snapcache_store.spool import Held, Spool

    class Destination(Protocol):
        """What a writer needs of the store's `Blobs`."""

        database: Database
        durable: bool

        def file_path(self, digest: Digest) -> bytes: ...
        def with_payload(self, digest: Digest, entry: bytes | None) -> bytes: ...


# Below this, compression saves less than loading zstd costs a hit.
_COMPRESS_FROM = 512
# From here on, all cores compress.
_SHARED_FROM = 1 << 20
_AVERAGE_CHUNK = 1 << 20
# Cutting by content costs 50 ms to load, and 1 ms for each MiB.
_CUT_EVENLY_BELOW = 64 << 20
_COMMIT_BYTES = 8 << 20
_COMMIT_BLOBS = 2000
# So many are held in memory. If no more come, they go in one commit, with no spool.
_HELD_BLOBS, _BYTES_PER_BLOB = 25_000, 1 << 10
# A batch with this many blobs below this size starts a spool.
_SPOOL_BELOW = 32 << 10
_SPOOL_FROM = 200


class BlobWriter:
    """Adds blobs in few commits and bounded memory. They are readable once the block ends.

    A blob that is stored already is checked, and replaced if it is damaged.
    """

    def __init__(self, blobs: Destination) -> None:
        self._blobs = blobs
        self._spool: Spool | None = None
        self._chunk_lists: dict[Digest, Held] = {}
        self._pending: dict[Digest, Held] = {}
        self._pending_bytes = 0
        # Blobs that a ref holds, and that were written or checked a moment ago. A file that is one
        # of them is only hashed.
        self.fresh: Container[Digest] = ()
        # Someone waits: a file of a moderate size is cut evenly, which shares less with its like.
        self.is_urgent = False

    def __enter__(self) -> BlobWriter:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            self._drop_spool()

    def add(self, data: bytes, *, raw: bool = False) -> Digest:
        """`raw` keeps the bytes inline and uncompressed, for what every hit reads."""
        if len(data) > CHUNK_LIMIT:
            import io

            return self.add_stream(io.BytesIO(data))[0]
        digest = digest_bytes(data)
        if raw or len(data) < _COMPRESS_FROM:
            self.add_entry(digest, make_entry(RAW, len(data), data))
        else:
            self._hold(digest, data, is_entry=False)
        return digest

    def add_entry(self, digest: Digest, entry: bytes) -> None:
        """The caller has checked it. A CHUNKED entry must come after its chunks."""
        self._hold(digest, entry, is_entry=True)

    def add_file(self, path: bytes, size: int) -> tuple[Digest, os.stat_result]:
        """`size` is from an earlier stat. Returns the stat after reading, to compare with that."""
        _check_size(size)
        descriptor = os.open(path, READ_FLAGS | os.O_NOFOLLOW)
        try:
            data = os.pread(descriptor, size + 1, 0) if size <= CHUNK_LIMIT else b""
            if self.fresh:
                digest = digest_bytes(data) if data else digest_descriptor(descriptor, size)
                if digest in self.fresh:
                    return digest, os.fstat(descriptor)
            if len(data) == size:
                digest = self.add(data)
            else:
                with open(descriptor, "rb", buffering=0, closefd=False) as file:
                    is_even = self.is_urgent and CHUNK_LIMIT < size < _CUT_EVENLY_BELOW
                    pieces = iter(lambda: file.read(_AVERAGE_CHUNK), b"")
                    digest, _ = self._add_pieces(pieces) if is_even else self.add_stream(file)
            return digest, os.fstat(descriptor)
        finally:
            os.close(descriptor)

    def add_stream(self, stream: BinaryIO) -> tuple[Digest, int]:
        """Cut by content, so that a small change to a large file stores little."""
        from pyfastcdc import FastCDC

        cutter = FastCDC(_AVERAGE_CHUNK, min_size=SMALLEST_CHUNK, max_size=CHUNK_LIMIT)
        return self._add_pieces(bytes(chunk.data) for chunk in cutter.cut_stream(stream))

    def _add_pieces(self, pieces: Iterable[bytes]) -> tuple[Digest, int]:
        hasher = blake3()
        held: list[bytes] = []
        chunks: list[Digest] = []
        size = 0
        for piece in pieces:
            held.append(piece)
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
        if self._spool:
            self._spill()
            self._drain()
        else:
            self._commit(self._take_pending())

    def _hold(self, digest: Digest, data: bytes, *, is_entry: bool) -> None:
        self._pending[digest] = (data, is_entry)
        self._pending_bytes += len(data)
        count, most = len(self._pending), _COMMIT_BLOBS if self._spool else _HELD_BLOBS
        if self._pending_bytes >= _COMMIT_BYTES + count * _BYTES_PER_BLOB or count >= most:
            self._spill()
            if self._spool and self._spool.is_full():
                self._drain()

    def _take_pending(self) -> dict[Digest, Held]:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        return pending

    def _spill(self) -> None:
        """Large blobs are few, and are committed at once. A chunk list waits for its chunks."""
        pending = self._take_pending()
        lists = {d: held for d, held in pending.items() if held[1] and held[0][0] == CHUNKED}
        small = {d: held for d, held in pending.items() if len(held[0]) < _SPOOL_BELOW}
        if not self._spool and len(small) < _SPOOL_FROM:
            self._commit(pending)
            return
        from snapcache_store.spool import Spool

        self._spool = self._spool or Spool(self._blobs.database.folder)
        self._spool.add({d: held for d, held in small.items() if d not in lists})
        self._chunk_lists.update(lists)
        self._commit({d: held for d, held in pending.items() if d not in small and d not in lists})

    def _drain(self) -> None:
        batch, size = {}, 0
        for digest, held in self._spool.in_order() if self._spool else ():
            batch[digest] = held
            size += len(held[0])
            if size >= _COMMIT_BYTES or len(batch) >= _COMMIT_BLOBS:
                self._commit(batch)
                batch, size = {}, 0
        self._commit(batch | self._chunk_lists)
        self._drop_spool()

    def _drop_spool(self) -> None:
        if self._spool:
            self._spool.close()
        self._spool, self._chunk_lists = None, {}

    def _commit(self, batch: dict[Digest, Held]) -> None:
        database = self._blobs.database
        stored = database.get_many([TABLE + digest for digest in batch])
        entries, file_bytes = {}, 0
        lacking = {
            digest: (data, is_entry)
            for (digest, (data, is_entry)), found in zip(batch.items(), stored, strict=True)
            if not (found and ((is_entry and found == data) or self._is_sound(digest, found)))
        }
        for digest, entry in zip(lacking, _entries_for(lacking.values()), strict=True):
            if entry[0] == COMPRESSED and len(entry) > INLINE_LIMIT:
                frame = entry[HEADER_SIZE:]
                write_atomically(self._blobs.file_path(digest), frame, sync=self._blobs.durable)
                entry = make_entry(IN_FILE, size_in(entry), b"")
                file_bytes += len(frame)
            entries[TABLE + digest] = entry
        database.write(entries, counts={FILE_BYTES: file_bytes} if file_bytes else None)

    def _is_sound(self, digest: Digest, entry: bytes) -> bool:
        try:
            content_of(digest, self._blobs.with_payload(digest, entry))
        except StoreError:
            return False
        return True


def entry_for(data: bytes) -> bytes:
    """Of a blob that needs no chunks."""
    is_raw = len(data) < _COMPRESS_FROM
    return make_entry(RAW if is_raw else COMPRESSED, len(data), data if is_raw else compress(data))


def _entries_for(batch: Collection[Held]) -> list[bytes]:
    texts = [data for data, is_entry in batch if not is_entry]
    is_large = sum(map(len, texts)) >= _SHARED_FROM
    frames = iter(compress_all(texts) if is_large else map(compress, texts))
    return [
        data if is_entry else make_entry(COMPRESSED, len(data), next(frames))
        for data, is_entry in batch
    ]


def _check_size(size: int) -> None:
    if size > MAX_BLOB_SIZE:
        raise StoreError(f"a file is larger than {MAX_BLOB_SIZE >> 30} GiB, the most that it keeps")
