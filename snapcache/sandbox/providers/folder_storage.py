"""A sandbox's files in a folder of this host."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from snapcache.sandbox.providers.paths import failure
from snapcache_store.files import write_all


class FolderStorage:
    def __init__(self, folder: bytes) -> None:
        self.folder = folder

    def lstat(self, path: bytes) -> os.stat_result:
        return os.lstat(self._at(path))

    def readlink(self, path: bytes) -> bytes:
        return os.readlink(self._at(path))

    def listdir(self, path: bytes) -> Sequence[bytes]:
        return os.listdir(self._at(path))

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        with self._open(path, os.O_RDONLY) as descriptor:
            size = min(size, os.fstat(descriptor).st_size - offset)
            pieces = []
            while size > 0 and (piece := os.pread(descriptor, size, offset)):
                pieces.append(piece)
                offset, size = offset + len(piece), size - len(piece)
        return b"".join(pieces)

    def write(self, path: bytes, data: bytes, *, append: bool) -> None:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
        with self._open(path, flags) as descriptor:
            write_all(descriptor, data)

    def mkdir(self, path: bytes) -> None:
        os.mkdir(self._at(path))

    def symlink(self, text: bytes, path: bytes) -> None:
        os.symlink(text, self._at(path))

    def chmod(self, path: bytes, mode: int) -> None:
        os.chmod(self._at(path), mode)

    def unlink(self, path: bytes) -> None:
        os.unlink(self._at(path))

    def rmdir(self, path: bytes) -> None:
        os.rmdir(self._at(path))

    def rename(self, source: bytes, target: bytes) -> None:
        try:
            os.rename(self._at(source), self._at(target))
        except OSError as error:
            is_folder = error.errno == errno.EXDEV and stat.S_ISDIR(self.lstat(source).st_mode)
            if not is_folder or sys.platform != "linux":
                raise
            from snapcache.tracing.renames import move_entry_by_entry

            with suppress(FileNotFoundError):
                self.rmdir(target)
            move_entry_by_entry(self._at(source), self._at(target))

    def _at(self, path: bytes) -> bytes:
        return self.folder + b"/" + path

    @contextmanager
    def _open(self, path: bytes, flags: int) -> Iterator[int]:
        # O_NONBLOCK: a FIFO would hang the caller.
        descriptor = os.open(self._at(path), flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
        try:
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISDIR(mode):
                raise failure(errno.EISDIR)
            if not stat.S_ISREG(mode):
                raise OSError(errno.EINVAL, "Not a regular file")
            yield descriptor
        finally:
            os.close(descriptor)
