"""Describes files on the disk, and reads again only those whose stat has changed."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from blake3 import blake3

from snapcache.backends.contract import Difference
from snapcache.forks.checkpoints.deltas import Delta, tree_of
from snapcache.host.clock import file_clock
from snapcache.writing.entries import Loans
from snapcache_store.digest import READ_FLAGS, READ_SIZE, Digest
from snapcache_store.entries import CHUNK_LIMIT
from snapcache_store.errors import UnsafeTreeError
from snapcache_store.stat_cache import RACY_NS, StatCache
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, MAX_DEPTH, MODE_MASKS, Entry
from snapcache_store.writer import BlobWriter

_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}
_VANISHED = (FileNotFoundError, NotADirectoryError)


class Scanner:
    """Commands may write meanwhile: a file is taken as it is found, or is missing if it has gone.

    Sockets, FIFOs and devices are left out. With `is_private` the files are ours, and we lend
    ourselves access where a mode denies it.
    """

    def __init__(self, *, is_private: bool) -> None:
        self._is_private = is_private
        self._known: dict[bytes, tuple[tuple[int, ...], Entry]] = {}
        self._loans = Loans()
        self._stat_cache: StatCache | None = None
        self._now_ns = 0

    @contextmanager
    def reading(self, stat_cache: StatCache | None = None) -> Iterator[None]:
        """The other methods are for use within this block."""
        self._stat_cache = stat_cache
        self._now_ns = file_clock() if sys.platform == "linux" else time.time_ns() - RACY_NS
        with self._loans:
            yield

    def folder(self, root: bytes, skipped: Container[bytes] = ()) -> Delta:
        found: Delta = {}
        pending = [b""]
        while pending:
            prefix, names = pending.pop(), []
            with suppress(*_VANISHED):
                names = os.listdir(root + b"/" + prefix)
            for name in names:
                path = prefix + name
                if path not in skipped and (entry := self._entry(root + b"/" + path, name)):
                    found[path] = entry
                    if entry.kind == FOLDER:
                        pending.append(path + b"/")
        return found

    def places(self, differences: Iterable[Difference]) -> Delta:
        """Each folder must come before its content."""
        return {
            path: self._entry(place, path.rpartition(b"/")[2]) if place else None
            for path, place in differences
            if path != b"."
        }

    def save(self, store: Store, delta: Delta, place_of: Callable[[bytes], bytes]) -> Digest:
        """Stores the files that the store lacks, and returns the tree. It may update the delta."""
        if any(path.count(b"/") >= MAX_DEPTH for path in delta):
            raise UnsafeTreeError(f"a folder is nested deeper than {MAX_DEPTH} folders")
        files = {path: entry for path, entry in delta.items() if entry and entry.kind == FILE}
        lacking = store.blobs.lacking({entry.digest for entry in files.values()})
        with store.blobs.writer() as writer:
            for path, entry in files.items():
                if entry.content not in lacking:
                    continue
                try:
                    digest, size = self._add(writer, place_of(path), entry.size)
                except _VANISHED:
                    delta[path] = None
                else:
                    delta[path] = entry._replace(content=digest, size=size)
                    lacking.discard(digest)
            return tree_of(delta, writer)

    def _entry(self, place: bytes, name: bytes) -> Entry | None:
        try:
            status = os.lstat(place)
            stamp = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
            if (known := self._known.get(place)) and known[0] == stamp:
                return known[1]
            kind = _KINDS.get(stat.S_IFMT(status.st_mode))
            if kind is None:
                return None
            mode = status.st_mode & MODE_MASKS[kind]
            if kind == FOLDER:
                self._lend(place)
                return Entry(name, kind, mode, b"", 0, status.st_mtime_ns)
            content, size = (os.readlink(place), 0) if kind == LINK else self._read(place, status)
        except _VANISHED:
            return None
        entry = Entry(name, kind, mode, content, size, status.st_mtime_ns)
        # A second write within one tick of the file system's clock would leave the stat as it is.
        is_coarse = not status.st_ctime_ns % 10_000_000
        if status.st_ctime_ns < self._now_ns - RACY_NS * is_coarse:
            self._known[place] = stamp, entry
        return entry

    def _read(self, place: bytes, status: os.stat_result) -> tuple[Digest, int]:
        if self._stat_cache and (digest := self._stat_cache.digest(place, status)):
            return digest, status.st_size
        hasher = blake3()
        with self._open(place) as file:
            while piece := file.read(min(max(status.st_size, 4096), READ_SIZE)):
                hasher.update(piece)
            return Digest(hasher.digest()), file.tell()

    def _add(self, writer: BlobWriter, place: bytes, size: int) -> tuple[Digest, int]:
        with self._open(place) as file:
            if size <= CHUNK_LIMIT and len(data := file.read(size + 1)) == size:
                return writer.add(data), size
            file.seek(0)
            return writer.add_stream(file)

    def _open(self, place: bytes) -> FileIO:
        self._lend(place)
        return FileIO(os.open(place, READ_FLAGS | os.O_NOFOLLOW))

    def _lend(self, place: bytes) -> None:
        if self._is_private:
            self._loans.add(place)
