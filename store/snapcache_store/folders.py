"""Stores a whole folder as a tree."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from snapcache_store.digest import READ_FLAGS, Digest, digest_bytes
from snapcache_store.entries import INLINE_LIMIT
from snapcache_store.errors import StoreError, UnsafeTreeError
from snapcache_store.sharing import share_out
from snapcache_store.store import Store
from snapcache_store.trees import (
    FILE,
    FOLDER,
    LINK,
    MAX_DEPTH,
    MAX_LISTING_SIZE,
    MODE_MASKS,
    check_totals,
    encode_tree,
)
from snapcache_store.writer import BlobWriter, entry_for

# Called with the size of each file that is done.
Progress = Callable[[int], None]
# Asked about each relative path; False leaves it out, with all that is below it.
Selector = Callable[[bytes, os.stat_result], bool]
# The fields of an Entry, whose content comes later.
Row = list[Any]

_CONTENT = 3
_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}
# What waits to be read.
_MOST_FILES, _MOST_BYTES = 25_000, 32 << 20
_state = attrgetter("st_ino", "st_size", "st_mode", "st_mtime_ns", "st_ctime_ns")


def save_folder(
    store: Store,
    folder: bytes,
    *,
    select: Selector | None = None,
    progress: Progress | None = None,
    use_stat_cache: bool = True,
) -> Digest:
    """Sockets, FIFOs and devices are left out."""
    top: Row = [b"", FOLDER, 0, b""]
    with store.blobs.writer() as writer:
        saver = _Saver(store, writer, select, progress, use_stat_cache=use_stat_cache)
        saver.add_folder(folder + b"/", b"", top)
        saver.catch_up()
    return Digest(top[_CONTENT])


class _Saver:
    """Small files wait, so that several cores can read them. Their folders wait for them."""

    def __init__(
        self,
        store: Store,
        writer: BlobWriter,
        select: Selector | None,
        progress: Progress | None,
        *,
        use_stat_cache: bool,
    ) -> None:
        self._writer = writer
        self._select = select
        self._progress = progress or (lambda size: None)
        self._stat_cache = store.stat_cache if use_stat_cache else None
        # What is reported saved must not rest on a blob that has decayed since it was stored.
        self._is_stored = store.blobs.is_sound if store.blobs.durable else store.blobs.has
        self._files: list[tuple[bytes, os.stat_result, Row]] = []
        self._folders: list[tuple[bytes, list[Row], Row]] = []
        self._waiting_bytes = self._count = self._size = 0

    def add_folder(self, folder: bytes, prefix: bytes, own: Row) -> None:
        """Both paths end in a slash. It refuses what could never be restored."""
        if prefix.count(b"/") > MAX_DEPTH:
            raise UnsafeTreeError(f"the folder is nested deeper than {MAX_DEPTH} folders")
        rows, names = [], os.listdir(folder)
        if self._stat_cache:
            self._stat_cache.prefetch([folder + name for name in names])
        for name in names:
            status = os.lstat(path := folder + name)
            kind = _KINDS.get(stat.S_IFMT(status.st_mode))
            if (self._select and not self._select(prefix + name, status)) or not kind:
                continue
            size = status.st_size if kind == FILE else 0
            row = [name, kind, status.st_mode & MODE_MASKS[kind], b"", size, status.st_mtime_ns]
            rows.append(row)
            if kind == FILE:
                self._add_file(path, status, row)
            elif kind == FOLDER:
                self.add_folder(path + b"/", prefix + name + b"/", row)
            else:
                row[_CONTENT] = os.readlink(path)
        self._count += len(rows)
        check_totals(self._count, self._size)
        self._folders.append((folder, rows, own))
        if len(self._folders) >= _MOST_FILES:
            self.catch_up()

    def catch_up(self) -> None:
        files = iter(self._files)

        def take(blob: tuple[Digest, bytes]) -> None:
            self._writer.add_entry(*blob)
            self._note(*next(files), blob[0])

        share_out(self._files, _blob_of, take)
        for folder, rows, own in self._folders:
            if len(listing := encode_tree(rows)) > MAX_LISTING_SIZE:
                raise UnsafeTreeError(f"{os.fsdecode(folder)} has too many names for one folder")
            own[_CONTENT] = self._writer.add(listing)
        self._files, self._folders, self._waiting_bytes = [], [], 0

    def _add_file(self, path: bytes, status: os.stat_result, row: Row) -> None:
        self._size += status.st_size
        digest = self._stat_cache and self._stat_cache.lookup(path, status)
        if digest and self._is_stored(digest):
            row[_CONTENT] = digest
            self._progress(status.st_size)
        elif status.st_size > INLINE_LIMIT:
            digest, after = self._writer.add_file(path, status.st_size)
            _check_unchanged(path, status, after)
            self._note(path, status, row, digest)
        else:
            self._files.append((path, status, row))
            self._waiting_bytes += status.st_size
            if len(self._files) >= _MOST_FILES or self._waiting_bytes >= _MOST_BYTES:
                self.catch_up()

    def _note(self, path: bytes, status: os.stat_result, row: Row, digest: Digest) -> None:
        row[_CONTENT] = digest
        if self._stat_cache:
            self._stat_cache.remember(path, status, digest)
        self._progress(status.st_size)


def _blob_of(file: tuple[bytes, os.stat_result, Row]) -> tuple[Digest, bytes]:
    path, status, _ = file
    descriptor = os.open(path, READ_FLAGS | os.O_NOFOLLOW)
    try:
        data = os.read(descriptor, status.st_size + 1)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size)):
            data += more
        _check_unchanged(path, status, os.fstat(descriptor), is_whole=len(data) == status.st_size)
    finally:
        os.close(descriptor)
    return digest_bytes(data), entry_for(data)


def _check_unchanged(
    path: bytes, before: os.stat_result, after: os.stat_result, *, is_whole: bool = True
) -> None:
    if _state(before) != _state(after) or not is_whole:
        raise StoreError(f"{os.fsdecode(path)} changed while it was being saved")
