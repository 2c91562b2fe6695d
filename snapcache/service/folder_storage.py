"""Objects as files in a folder that is kept under a size. A file's mtime is its last use."""

from __future__ import annotations

import asyncio
import heapq
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from snapcache.service.storage import PIECE_SIZE, Reading, StorageError, Usage
from snapcache.team.layout import ROOT
from snapcache_store import locks
from snapcache_store.errors import BusyError

_BLOCK = 4096
# Eviction scans the folder, so it makes room for more than one object.
_EVICT_TO = 0.9
_ABSENT = (FileNotFoundError, NotADirectoryError)


class FolderStorage:
    """It touches nothing in the folder but ROOT, and holds nothing in memory for an object."""

    def __init__(self, folder: str, max_size: int) -> None:
        self._root = os.path.join(folder, ROOT)
        self._incoming = self._root + "/incoming"
        self.max_size = max_size
        self._changing = threading.Lock()
        self.evictions = 0
        with _as_storage_error():
            os.makedirs(self._root, exist_ok=True)
            try:
                locks.acquire(os.open(self._root, os.O_RDONLY), exclusive=True, patience=0)
            except BusyError:
                raise StorageError("another `snapcache serve` is using it") from None
            shutil.rmtree(self._incoming, ignore_errors=True)
            os.mkdir(self._incoming)
            self._sizes = self._counted()
            self._make_room(0)

    @property
    def stored_bytes(self) -> int:
        return self._sizes.copy().total()  # a copy, because writers' threads change it

    async def check(self) -> None:
        if not os.access(self._root, os.W_OK):
            raise StorageError(f"{self._root} is gone, or can't be written")

    async def size(self, key: str) -> int | None:
        with _as_storage_error(), suppress(*_ABSENT):
            # Whoever asks is about to rely on it.
            _mark_used(self._path(key))
            return os.stat(self._path(key)).st_size
        return None

    async def read(self, key: str, start: int = 0, end: int | None = None) -> Reading | None:
        with _as_storage_error(), suppress(*_ABSENT):
            file = open(self._path(key), "rb", buffering=0)  # noqa: SIM115
            _mark_used(file.fileno())
            size = os.fstat(file.fileno()).st_size
            end = size if end is None else min(end, size)
            return Reading(size, start, end, _pieces(file, start, end))
        return None

    async def write(self, key: str, pieces: AsyncIterator[bytes]) -> None:
        partial = f"{self._incoming}/{os.urandom(12).hex()}"
        with _as_storage_error():
            os.makedirs(self._incoming, exist_ok=True)
            try:
                with open(partial, "xb") as file:
                    async for piece in pieces:
                        await asyncio.to_thread(file.write, piece)
                    await asyncio.to_thread(self._commit, file, partial, self._path(key))
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(partial)

    async def delete(self, key: str) -> None:
        def remove() -> None:
            with self._changing:
                self._remove(self._path(key))

        with _as_storage_error():
            await asyncio.to_thread(remove)

    async def listing(self, folder: str, limit: int) -> dict[str, int]:
        files = ((path, status.st_size) for path, status in self._files(self._path(folder)))
        with _as_storage_error():
            first = await asyncio.to_thread(heapq.nsmallest, limit, files)
        return {path[len(self._root) + 1 :]: size for path, size in first}

    async def usage(self) -> Usage:
        return Usage(self._sizes.copy())

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"

    def _top_of(self, path: str) -> str:
        return path[len(self._root) + 1 :].partition("/")[0]

    def _counted(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for _, size, path in self._uses():
            sizes[self._top_of(path)] += size
        return sizes

    def _commit(self, file: BinaryIO, partial: str, path: str) -> None:
        # Other tools trust what they are sent, so a power cut must not leave half an object.
        file.flush()
        os.fsync(file.fileno())
        _mark_used(file.fileno())
        size = _on_disk(file.tell())
        with self._changing:
            self._make_room(size)
            replaced = _size_at(path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(partial, path)
            self._sizes[self._top_of(path)] += size - replaced

    def _make_room(self, size: int) -> None:
        if self.stored_bytes + size <= self.max_size:
            return
        # Counted afresh: someone may have added or removed files by other means.
        self._sizes = self._counted()
        excess = self.stored_bytes + size - int(self.max_size * _EVICT_TO)
        for path in least_used(self._uses(), excess):
            self._remove(path)
            self.evictions += 1

    def _remove(self, path: str) -> None:
        size = _size_at(path)
        with suppress(*_ABSENT):
            os.unlink(path)
            self._sizes[self._top_of(path)] -= size
        with suppress(OSError):
            while (path := os.path.dirname(path)) != self._root:
                os.rmdir(path)

    def _uses(self) -> Iterator[tuple[int, int, str]]:
        for path, status in self._files(self._root):
            yield status.st_mtime_ns, _on_disk(status.st_size), path

    def _files(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        with suppress(*_ABSENT), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(*_ABSENT):
                        yield entry.path, entry.stat(follow_symlinks=False)
                elif entry.path != self._incoming:
                    yield from self._files(entry.path)


def least_used(uses: Iterable[tuple[int, int, str]], excess: int) -> list[str]:
    """Of (last use, size, path), the oldest whose sizes reach `excess`. It holds only those."""
    chosen: list[tuple[int, int, str]] = []
    total = 0
    for used, size, path in uses:
        heapq.heappush(chosen, (-used, size, path))
        total += size
        while chosen and total - chosen[0][1] >= excess:
            total -= heapq.heappop(chosen)[1]
    return [path for _, _, path in chosen]


def _mark_used(file: str | int) -> None:
    """The kernel's own stamp may be the same for some milliseconds, which loses the order."""
    with suppress(PermissionError):
        os.utime(file, ns=(time.time_ns(),) * 2)


def _on_disk(size: int) -> int:
    return max(-(-size // _BLOCK), 1) * _BLOCK


def _size_at(path: str) -> int:
    try:
        return _on_disk(os.lstat(path).st_size)
    except _ABSENT:
        return 0


async def _pieces(file: BinaryIO, start: int, end: int) -> AsyncGenerator[bytes]:
    with file, _as_storage_error():
        for offset in range(start, end, PIECE_SIZE):
            yield await asyncio.to_thread(
                os.pread, file.fileno(), min(PIECE_SIZE, end - offset), offset
            )


@contextmanager
def _as_storage_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(error.strerror or str(error)) from error
