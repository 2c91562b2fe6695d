"""For a store whose LMDB file can't be opened: empty a cache, or salvage a durable store."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct

from snapcache_store import blobs, entries, locks, refs
from snapcache_store.database import BLOB_FOLDER, FILE_NAME, MAX_KEY_SIZE, encode_count
from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.entries import CHUNKED, HEADER_SIZE, IN_FILE, chunks_in, content_of
from snapcache_store.environment import create_database
from snapcache_store.errors import DamagedDatabaseError, DamagedError
from snapcache_store.files import remove_tree
from snapcache_store.page_audit import PageAudit
from snapcache_store.store import check_format, version_folder

# LMDB 0.9 on a 64-bit host. A page starts with its number, flags and the end of its node offsets.
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_PAGE_HEAD = Struct("=Q2xHH2x")
# The main table's root page and the commit's number, within either of the first two pages.
_META = Struct("=128xQ8xQ")
# A value's size or a page's number; flags; the key's size.
_NODE_HEAD = Struct("=IHH")
_BRANCH, _LEAF = 1, 2
_VALUE_IS_ELSEWHERE = 1

Row = tuple[bytes, bytes]


def has_cache(root: bytes) -> bool:
    """Changes nothing. Raises DamagedDatabaseError where opening the cache would empty it."""
    check_format(root)
    path = version_folder(root) + b"/" + FILE_NAME
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return False
    if PageAudit(path).has_reported_damage(status):
        raise DamagedDatabaseError("its database file is damaged")
    return True


def empty_cache(root: bytes) -> None:
    """The next to open it makes a new database."""
    with _alone_in(root) as path:
        remove_tree(path)
        remove_tree(version_folder(root) + b"/" + BLOB_FOLDER)


def salvage(root: bytes) -> bytes:
    """Make a new database of every blob and ref that still proves itself.

    The damaged file is kept; returns its new path. A ref that was removed lately may come back.
    """
    with _alone_in(root) as path:
        kept = b"%s.damaged-%d" % (path, time.time_ns())
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            os.link(path, kept)
            create_database(path, _sound_rows(_Pages(descriptor)))
        finally:
            os.close(descriptor)
    return kept


@contextmanager
def _alone_in(root: bytes) -> Iterator[bytes]:
    check_format(root)
    folder = version_folder(root)
    lock = locks.acquire_use(folder, exclusive=True, patience=locks.PATIENCE_SECONDS)
    try:
        yield folder + b"/" + FILE_NAME
    finally:
        os.close(lock)


def _sound_rows(pages: _Pages) -> Iterator[Row]:
    taken: set[bytes] = set()
    damaged_refs: dict[bytes, bytes] = {}
    for key, value, is_current in pages.rows():
        table, name = key[:1], key[1:]
        if key in taken:
            continue
        if table == entries.TABLE and _is_sound_blob(Digest(name), value):
            taken.add(key)
            yield key, value
        elif table == refs.TABLE and refs.checked_ref(name, value):
            taken.add(key)
            yield key, value
            yield refs.USE_TABLE + name, encode_count(time.time_ns())
        elif table == refs.TABLE and is_current and name.isascii():
            damaged_refs[key] = value
    # So that their loss is reported.
    yield from ((key, value) for key, value in damaged_refs.items() if key not in taken)


def _is_sound_blob(digest: Digest, entry: bytes) -> bool:
    """Files and chunk lists are proven later, by a check of the new database."""
    if len(digest) != DIGEST_SIZE or len(entry) < HEADER_SIZE:
        return False
    try:
        if entry[0] == CHUNKED:
            chunks_in(digest, entry)
        elif entry[0] != IN_FILE:
            content_of(digest, entry)
    except DamagedError:
        return False
    return True


class _Pages:
    """Reads an LMDB file's rows by plain reads, and believes nothing that it finds."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size

    def rows(self) -> Iterator[tuple[bytes, bytes, bool]]:
        """First those that the last commit leads to (True); then those of all other pages."""
        metas = [_META.unpack_from(self._page(number)) for number in (0, 1)]
        pending = [max(metas, key=lambda meta: meta[1])[0]]
        visited = set()
        while pending:
            if (number := pending.pop()) not in visited:
                visited.add(number)
                page = self._page(number)
                pending += [low | high << 32 for low, high, _, _ in _nodes(page, _BRANCH)]
                yield from ((*row, True) for row in self._rows_of(page))
        for number in range(2, -(-self._size // _PAGE_SIZE)):
            page = self._page(number)
            # A large value may hold anything, pages of another database too.
            if number not in visited and _PAGE_HEAD.unpack_from(page)[0] == number:
                yield from ((*row, False) for row in self._rows_of(page))

    def _rows_of(self, page: bytes) -> Iterator[Row]:
        for size, flags, key, rest in _nodes(page, _LEAF):
            if flags != _VALUE_IS_ELSEWHERE:
                yield key, rest[:size]
            elif len(rest) >= 8 and size <= blobs.MAX_IN_MEMORY:
                start = _PAGE_HEAD.unpack_from(rest[:8] + bytes(8))[0] * _PAGE_SIZE
                yield key, self._read(start + _PAGE_HEAD.size, size)

    def _page(self, number: int) -> bytes:
        return self._read(number * _PAGE_SIZE, _PAGE_SIZE).ljust(_PAGE_SIZE, b"\0")

    def _read(self, start: int, size: int) -> bytes:
        size = min(size, self._size - start)
        return os.pread(self._descriptor, size, start) if size > 0 else b""


def _nodes(page: bytes, kind: int) -> Iterator[tuple[int, int, bytes, bytes]]:
    """For a page of that kind: each node's size field, its flags, its key, and all that follows."""
    _, flags, end = _PAGE_HEAD.unpack_from(page)
    if flags != kind:
        return
    for offset in memoryview(page)[_PAGE_HEAD.size : max(end & ~1, _PAGE_HEAD.size)].cast("H"):
        if (start := offset + _NODE_HEAD.size) <= len(page):
            size, node_flags, key_size = _NODE_HEAD.unpack_from(page, offset)
            if key_size <= MAX_KEY_SIZE:
                yield size, node_flags, page[start : start + key_size], page[start + key_size :]
