"""The bytes that a record's run read and wrote, for a search. Its observations must hold."""

from __future__ import annotations

from snapcache.records import record as kinds
from snapcache.records.log import read_log
from snapcache_store.digest import Digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from snapcache.records.disk import Disk
    from snapcache.records.record import Observation, Record
    from snapcache_store.blobs import Blobs

ZIP, GZIP = b"PK\x03\x04", b"\x1f\x8b"
# With zstd, xz, bzip2, lz4 and 7z. A word inside them can't be seen.
COMPRESSED = (
    ZIP,
    GZIP,
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"BZh",
    b"\x04\x22\x4d\x18",
    b"7z\xbc\xaf",
)


def outputs_of(record: Record, blobs: Blobs) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    """Each one's path, and its bytes or its link's text."""
    for path, action, _, content, _ in record.changes:
        if action in kinds.WRITES:
            yield path, blobs.stream(Digest(content))
        elif action != kinds.DELETE:
            yield path, iter([content])


def log_of(record: Record, blobs: Blobs) -> Iterator[bytes]:
    return (data for _, data in read_log(blobs, record))


def inputs_of(record: Record, disk: Disk) -> Iterator[tuple[Observation, Iterator[bytes]]]:
    """Each with its bytes or its link's text, as they are here."""
    for row in record.observations:
        if row.kind == kinds.LINK:
            yield row, iter([disk.link_text(row.path) or b""])
        elif row.kind == kinds.FILE and row.value and not row.is_own:
            yield row, disk.pieces(row.path)


def peeked(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first piece, and all of them."""
    first = next(pieces, b"")

    def whole() -> Iterator[bytes]:
        yield first
        yield from pieces

    return first, whole()
