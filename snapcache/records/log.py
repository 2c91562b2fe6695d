"""Reads a run's log: what it wrote to each stream, in order."""

from __future__ import annotations

from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache.records.record import Record
    from snapcache.records.roots import Roots
    from snapcache_store.blobs import Blobs

# A frame is the stream's number, the size in three bytes, and the data.
_HEADER = 4
LARGEST_FRAME = 1 << 20
IN_MEMORY = 4 << 20


def read_log(blobs: Blobs, record: Record) -> Iterator[tuple[int, bytes]]:
    """Each frame's stream and data. The whole log is checked before this returns."""
    if record.log is None:
        return iter(())
    if record.log_size <= IN_MEMORY:
        return iter(list(_frames(blobs.stream(record.log), record.log_size)))
    for _ in _frames(blobs.stream(record.log), record.log_size):
        pass
    return _frames(blobs.stream(record.log), record.log_size)


def with_roots_moved(
    frames: Iterable[tuple[int, bytes]], old: Roots, new: Roots
) -> Iterator[tuple[int, bytes]]:
    held_stream, held = 0, b""
    for stream, data in frames:
        if stream != held_stream:
            yield held_stream, old.moved(held, new)
            held_stream, held = stream, b""
        # A root may go on in the next frame, but never past a line's end.
        held += data
        cut = held.rfind(b"\n") + 1 or max(len(held) - LARGEST_FRAME, 0)
        yield stream, old.moved(held[:cut], new)
        held = held[cut:]
    yield held_stream, old.moved(held, new)


def _frames(pieces: Iterable[bytes], size: int) -> Iterator[tuple[int, bytes]]:
    rest = b""
    for piece in pieces:
        size -= len(piece)
        if size < 0:
            break
        rest += piece
        start = 0
        while start + _HEADER <= len(rest):
            end = start + _HEADER + int.from_bytes(rest[start + 1 : start + _HEADER], "little")
            if rest[start] not in (1, 2):
                raise DamagedError("a log names an unknown stream")
            if end > len(rest):
                break
            yield rest[start], rest[start + _HEADER : end]
            start = end
        rest = rest[start:]
    if rest or size:
        raise DamagedError("a log is malformed")
