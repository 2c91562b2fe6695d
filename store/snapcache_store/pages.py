"""Reads an LMDB file by plain reads, and believes nothing that it finds.

The layouts are those of LMDB 0.9 on a 64-bit host.
"""

from __future__ import annotations

import os
from _struct import Struct

from snapcache_store.environment import MAX_KEY_SIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
# A page's number, its flags, and the end of its node offsets.
_PAGE_HEAD = Struct("=Q2xHH2x")
# The magic number, the roots of the free list and of the table, the last page, the commit's number.
_META = Struct("=16xI60xQ40xQQQ")
# Where a meta page describes its two trees and its last page.
_TREES_START, _TREES_SIZE = 40, 104
# A value's size or a page's number; flags; the key's size.
_NODE_HEAD = Struct("=IHH")
_NUMBER = Struct("=Q")
_MAGIC = 0xBEEFC0DE
_NO_PAGE = 2**64 - 1
_BRANCH, _LEAF = 1, 2
_VALUE_IS_ELSEWHERE = 1
_MOST_LEVELS = 32


class Commit:
    """What one of the two meta pages says. LMDB reads the one with the higher `number`.

    The free list has a row for each recent commit, under its number. So `last_listed` tells a
    commit's place in time without its own number. It is None if the list can't be read.
    """

    def __init__(self, page: bytes) -> None:
        magic, self.free_root, self.root, self.last_page, self.number = _META.unpack_from(page)
        self.is_present = magic == _MAGIC
        self.last_listed: int | None = None


def is_out_of_order(first: Commit, second: Commit) -> bool:
    """Whether the numbers in meta pages 0 and 1 would make LMDB read the earlier commit."""
    if not (first.is_present and second.is_present):
        return False
    read, other = (second, first) if second.number > first.number else (first, second)
    return read.last_listed is not None and _age(read) < _age(other)


def withdraw_failed_commit(path: bytes) -> None:
    """LMDB undoes a failed write of a meta page only in part, which looks like a rollback."""
    with Pages(path) as pages:
        first, second = pages.commits()
    if is_out_of_order(first, second) and abs(first.number - second.number) == 1:
        sound, failed = (0, PAGE_SIZE) if first.number > second.number else (PAGE_SIZE, 0)
        descriptor = os.open(path, os.O_RDWR | os.O_DSYNC)
        try:
            trees = os.pread(descriptor, _TREES_SIZE, sound + _TREES_START)
            os.pwrite(descriptor, trees, failed + _TREES_START)
        finally:
            os.close(descriptor)


def _age(commit: Commit) -> tuple[int, int]:
    return commit.last_listed or 0, commit.last_page


class Row:
    """`start` is the place in the file of a value that has pages of its own, or else 0."""

    __slots__ = ("inline", "key", "size", "start")

    def __init__(self, key: bytes, size: int, start: int, inline: bytes) -> None:
        self.key = key
        self.size = size
        self.start = start
        self.inline = inline


class Pages:
    def __init__(self, path: bytes) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._size = os.fstat(self._descriptor).st_size

    def __enter__(self) -> Pages:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def commits(self) -> tuple[Commit, Commit]:
        first, second = Commit(self._page(0)), Commit(self._page(1))
        for commit in (first, second):
            commit.last_listed = self._last_number(commit.free_root)
        return first, second

    def last_commit(self) -> Commit:
        """The later in truth, whatever their numbers say."""
        commits = self.commits()
        if is_out_of_order(*commits):
            return max(commits, key=_age)
        return max(commits, key=lambda commit: commit.number)

    def rows(self, root: int, visited: set[int]) -> Iterator[Row]:
        """Those of one tree. Its pages are added to `visited`."""
        pending = [root]
        while pending:
            if (number := pending.pop()) not in visited:
                visited.add(number)
                page = self._page(number)
                pending += _children(page)
                yield from _rows_of(page)

    def other_rows(self, visited: set[int]) -> Iterator[Row]:
        """Those of all other pages: what earlier commits held, and what damage has cut off."""
        for number in range(2, -(-self._size // PAGE_SIZE)):
            page = self._page(number)
            # A large value may hold anything, pages of another database too.
            if number not in visited and _PAGE_HEAD.unpack_from(page)[0] == number:
                yield from _rows_of(page)

    def value(self, row: Row) -> bytes:
        return self._read(row.start, row.size) if row.start else row.inline

    def free_pages(self) -> Iterator[int]:
        """Those that neither commit uses. Only for a file that has passed an audit."""
        commit = self.last_commit()
        for row in self.rows(commit.free_root, set()):
            if _NUMBER.unpack(row.key)[0] < commit.number:
                numbers = memoryview(self.value(row)).cast("Q")
                yield from numbers[1 : 1 + numbers[0]]

    def _last_number(self, root: int) -> int | None:
        if root == _NO_PAGE:
            return 0
        for _ in range(_MOST_LEVELS):
            page = self._page(root)
            if not (children := _children(page)):
                break
            root = children[-1]
        keys = [key for _, _, key, _ in _nodes(page, _LEAF, only_last=True) if len(key) == 8]
        return _NUMBER.unpack(keys[0])[0] if keys else None

    def _page(self, number: int) -> bytes:
        return self._read(number * PAGE_SIZE, PAGE_SIZE).ljust(PAGE_SIZE, b"\0")

    def _read(self, start: int, size: int) -> bytes:
        size = min(size, self._size - start)
        return os.pread(self._descriptor, size, start) if size > 0 else b""


def _children(page: bytes) -> list[int]:
    return [low | high << 32 for low, high, _, _ in _nodes(page, _BRANCH)]


def _rows_of(page: bytes) -> Iterator[Row]:
    for size, flags, key, rest in _nodes(page, _LEAF):
        if flags != _VALUE_IS_ELSEWHERE:
            yield Row(key, size, 0, rest[:size])
        elif len(rest) >= _NUMBER.size:
            yield Row(key, size, _NUMBER.unpack_from(rest)[0] * PAGE_SIZE + _PAGE_HEAD.size, b"")


def _nodes(
    page: bytes, kind: int, *, only_last: bool = False
) -> Iterator[tuple[int, int, bytes, bytes]]:
    """For a page of that kind: each node's size field, its flags, its key, and all that follows."""
    _, flags, end = _PAGE_HEAD.unpack_from(page)
    if flags != kind:
        return
    offsets = memoryview(page)[_PAGE_HEAD.size : max(end & ~1, _PAGE_HEAD.size)].cast("H")
    for offset in offsets[-1:] if only_last else offsets:
        if (start := offset + _NODE_HEAD.size) <= len(page):
            size, node_flags, key_size = _NODE_HEAD.unpack_from(page, offset)
            if key_size <= MAX_KEY_SIZE:
                yield size, node_flags, page[start : start + key_size], page[start + key_size :]
