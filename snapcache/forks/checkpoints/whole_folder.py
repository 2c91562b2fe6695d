"""Checkpoints of a plain folder. Each takes a stat of every path, and reads only what changed."""

from __future__ import annotations

import threading
from collections.abc import Container

from snapcache.forks.checkpoints.deltas import delta_between
from snapcache.forks.checkpoints.rewinding import rewind
from snapcache.forks.checkpoints.scanner import Scanner
from snapcache_store.digest import Digest
from snapcache_store.store import Store


class WholeFolder:
    """Unless it `is_private`, it is the user's, and the store's stat cache knows its files."""

    def __init__(self, root: bytes, skipped: Container[bytes] = (), *, is_private: bool) -> None:
        self._root = root
        self._skipped = skipped
        self._is_private = is_private
        self._scanner = Scanner(is_private=is_private)
        self._lock = threading.Lock()

    def save(self, store: Store) -> Digest:
        scanner = self._scanner
        with self._lock, scanner.reading(None if self._is_private else store.stat_cache):
            files = scanner.folder(self._root, self._skipped)
            return scanner.save(store, files, lambda path: self._root + b"/" + path)

    def load(self, store: Store, tree: Digest) -> None:
        with self._lock:
            with self._scanner.reading():
                present = self._scanner.folder(self._root, self._skipped)
            wanted = dict.fromkeys(present) | delta_between(store.blobs, None, tree)
            rewind(self._root, present, wanted, lambda _, entry: store.blobs.stream(entry.digest))
