"""Collects a run's log, in bounded memory."""

from __future__ import annotations

import io

from snapcache.records.log import IN_MEMORY, LARGEST_FRAME
from snapcache_store.files import make_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import BinaryIO

    from snapcache_store.digest import Digest
    from snapcache_store.writer import BlobWriter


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
        while len(self._frame) >= LARGEST_FRAME:
            self._end_frame()

    def save(self, writer: BlobWriter) -> tuple[Digest | None, int]:
        """Its digest and size. Raises the spool's failure, if there was one."""
        self._end_frame()
        if self.failure:
            raise self.failure
        size = self._file.tell()
        self._file.seek(0)
        if size > LARGEST_FRAME:
            return writer.add_stream(self._file)
        return (writer.add(self._file.read()) if size else None), size

    def close(self) -> None:
        try:
            self._file.close()
        except OSError:
            pass

    def _end_frame(self) -> None:
        data = self._frame[:LARGEST_FRAME]
        del self._frame[:LARGEST_FRAME]
        if not data or self.failure:
            return
        try:
            if isinstance(self._file, io.BytesIO) and self._file.tell() > IN_MEMORY:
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
                make_folders(folder, sync=False)
                return tempfile.TemporaryFile(dir=folder)
            except OSError:
                continue
        return tempfile.TemporaryFile()
