"""Finds the first keys by name in a listing whose order nobody promises.

S3's ordinary buckets list by name. Its directory buckets, folders on disk and some other stores
don't, and obstore does not say which kind it has before it.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable

# What a bucket sends in one answer. So many keys don't arrive in order by chance.
PAGE_SIZE = 1000


class FirstKeys:
    """Give it pages until `is_complete`, or until there are no more."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._first: list[tuple[str, int]] = []
        self._seen = 0
        self._last = ""
        self._is_in_order = True

    def add(self, page: Iterable[tuple[str, int]]) -> None:
        """Keys with their sizes."""
        for key, size in page:
            self._is_in_order &= self._last < key
            self._last = key
            self._seen += 1
            self._first.append((key, size))
        self._first = heapq.nsmallest(self._limit, self._first)

    @property
    def is_complete(self) -> bool:
        return self._is_in_order and self._seen >= max(self._limit, PAGE_SIZE)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(self._first)
