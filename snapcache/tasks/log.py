"""A run's log: what it wrote to each stream, in order, in bounded memory."""

from __future__ import annotations

import io
import os

from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import BinaryIO

    from snapcache.tasks.record import Record
    from snapcache_store.blobs import Blobs, BlobWriter
    from snapcache_store.digest import Digest

# A frame is the stream's number, the size in three bytes, and the data.
_HEADER = 4
_LARGEST_FRAME = 1 << 20
_IN_MEMORY = 4 << 20


class LogWriter:
    """A failure to spool is kept in `failure`, so that it never disturbs the command."""

    def __init__(self, spool_folders: Iterable[bytes]) -> None:
        self._spool_folders = spool_folders
        self._file: BinaryIO = io.BytesIO()
        self._stream = 0
        self._frame = bytearray()
        self.failure: OSError | None = None

    def add(self, stream: int, data: bytes) -> None:
        # Frames are cut by size alone, so equal output gives an equal blob however it arrived.
        if stream != self._stream:
            self._end_frame()
            self._stream = stream
        self._frame += data
        while len(self._frame) >= _LARGEST_FRAME:
            self._end_frame()

    def save(self, writer: BlobWriter) -> tuple[Digest | None, int]:
        """Its digest and size. Raises the spool's failure, if there was one."""
        self._end_frame()
        if self.failure:
            raise self.failure
        size = self._file.tell()
        self._file.seek(0)
        if size > _LARGEST_FRAME:
            return writer.add_stream(self._file)
        return (writer.add(self._file.read()) if size else None), size

    def close(self) -> None:
        try:
            self._file.close()
        except OSError:
            pass

    def _end_frame(self) -> None:
        data = self._frame[:_LARGEST_FRAME]
        del self._frame[:_LARGEST_FRAME]
        if not data or self.failure:
            return
        try:
            if isinstance(self._file, io.BytesIO) and self._file.tell() > _IN_MEMORY:
                held, self._file = self._file.getvalue(), self._open_spool()
                self._file.write(held)
            self._file.write(bytes((self._stream,)) + len(data).to_bytes(3, "little") + data)
        except OSError as error:
            self.failure = error
            self.close()

    def _open_spool(self) -> BinaryIO:
        import tempfile

        for folder in self._spool_folders:
            try:
                os.makedirs(folder, 0o700, exist_ok=True)
                return tempfile.TemporaryFile(dir=folder)
            except OSError:
                continue
        return tempfile.TemporaryFile()


def read_log(blobs: Blobs, record: Record) -> Iterator[tuple[int, bytes]]:
    """Each frame's stream and data. The whole log is checked before this returns."""
    if record.log is None:
        return iter(())
    if record.log_size <= _IN_MEMORY:
        return iter(list(_frames(blobs.stream(record.log), record.log_size)))
    for _ in _frames(blobs.stream(record.log), record.log_size):
        pass
    return _frames(blobs.stream(record.log), record.log_size)


def with_path_replaced(
    frames: Iterable[tuple[int, bytes]], old: bytes, new: bytes
) -> Iterator[tuple[int, bytes]]:
    """A longer name that only begins like the old path is left alone."""
    import re

    pattern = re.compile(re.escape(old) + rb"(?![\w-]|\.\w)")
    held_stream, held = 0, b""
    for stream, data in frames:
        if stream != held_stream:
            yield held_stream, pattern.sub(lambda _: new, held)
            held_stream, held = stream, b""
        # The path may go on in the next frame, but never past a line's end.
        held += data
        cut = held.rfind(b"\n") + 1 or max(len(held) - _LARGEST_FRAME, 0)
        yield stream, pattern.sub(lambda _: new, held[:cut])
        held = held[cut:]
    yield held_stream, pattern.sub(lambda _: new, held)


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
