"""How a blob is kept: a form, the blob's size in 8 bytes, and a payload. See FORMAT.md."""

from __future__ import annotations

from snapcache_store.compression import decompress
from snapcache_store.digest import DIGEST_SIZE, Digest, digest_bytes
from snapcache_store.errors import DamagedError

TABLE = b"b"
# Counts the bytes of blob files, so that a store's size is known without a walk.
FILE_BYTES = b"cfile-bytes"
INLINE_LIMIT = 256 << 10

RAW, COMPRESSED, IN_FILE, CHUNKED = range(4)
HEADER_SIZE = 9
# A blob is cut into chunks exactly if it is larger than this, so a chunk never has chunks.
CHUNK_LIMIT = 4 << 20
SMALLEST_CHUNK = 256 << 10
MAX_BLOB_SIZE = 64 << 30


def make_entry(form: int, size: int, payload: bytes) -> bytes:
    return bytes((form,)) + size.to_bytes(8, "little") + payload


def size_in(entry: bytes) -> int:
    return int.from_bytes(entry[1:HEADER_SIZE], "little")


def is_plausible(entry: bytes) -> bool:
    """Whether its form suits its size and length. A wrong form would hide its file or chunks."""
    if len(entry) < HEADER_SIZE or entry[0] > CHUNKED:
        return False
    has_file = len(entry) == HEADER_SIZE and size_in(entry) > 0
    return (entry[0] == IN_FILE, entry[0] == CHUNKED) == (has_file, size_in(entry) > CHUNK_LIMIT)


def content_of(digest: Digest, entry: bytes) -> bytes:
    """The checked bytes of a RAW or COMPRESSED entry."""
    size, data = size_in(entry), entry[HEADER_SIZE:]
    if len(entry) < HEADER_SIZE or entry[0] > COMPRESSED or size > CHUNK_LIMIT:
        raise damaged(digest)
    if entry[0] == COMPRESSED:
        data = decompress(data, size)
    if len(data) != size or digest_bytes(data) != digest:
        raise damaged(digest)
    return data


def chunks_in(digest: Digest, entry: bytes) -> list[Digest]:
    """The chunks that an entry names; none unless its form is CHUNKED."""
    if entry[0] != CHUNKED:
        return []
    size = size_in(entry)
    count, rest = divmod(len(entry) - HEADER_SIZE, DIGEST_SIZE)
    if size > MAX_BLOB_SIZE:
        raise DamagedError(f"a blob is larger than {MAX_BLOB_SIZE >> 30} GiB")
    if (
        rest
        or size <= CHUNK_LIMIT
        or not (count - 1) * SMALLEST_CHUNK < size <= count * CHUNK_LIMIT
    ):
        raise damaged(digest)
    starts = range(HEADER_SIZE, len(entry), DIGEST_SIZE)
    return [Digest(entry[start : start + DIGEST_SIZE]) for start in starts]


def damaged(digest: Digest) -> DamagedError:
    return DamagedError(f"blob {digest.hex()[:12]} is damaged")


def missing(digest: Digest) -> DamagedError:
    return DamagedError(f"blob {digest.hex()[:12]} is missing")
