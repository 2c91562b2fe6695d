"""Compares an unpacked layer with the tree that it is named after."""

from __future__ import annotations

import os

from snapcache.upkeep.leftovers import is_still_at
from snapcache_store import locks
from snapcache_store.comparison import first_difference
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.folders import Progress
from snapcache_store.store import Store
from snapcache_store.trees import measure_tree


def has_tree_of(store: Store, layer: bytes) -> bool:
    """Without its tree no fork can start from a layer, and collection will remove it in time."""
    try:
        measure_tree(store.blobs, _tree_of(layer))
    except DamagedError:
        return False
    return True


def layer_fault(store: Store, layer: bytes, progress: Progress) -> str:
    """Empty if it is sound, or if a collection has taken it."""
    try:
        lock = os.open(layer, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return ""
    try:
        # A collection holds the lock for as long as the removal takes.
        if not locks.try_acquire(lock, exclusive=False, patience=locks.PATIENCE_SECONDS):
            return ""
        fault = first_difference(store.blobs, _tree_of(layer), layer, progress)
        return fault if is_still_at(layer, lock) else ""
    finally:
        os.close(lock)


def _tree_of(layer: bytes) -> Digest:
    return Digest(bytes.fromhex(os.path.basename(layer).decode()))
