"""The cache's limits, and the cheap test of whether a collection is due."""

from __future__ import annotations

import os
import time

from snapcache.places import Places
from snapcache.upkeep import sizes
from snapcache_store import locks
from snapcache_store.database import decode_count, encode_count
from snapcache_store.entries import FILE_BYTES
from snapcache_store.store import Store, check_format, version_folder

# Room for the folders, locks and first pages that even an empty cache has.
OVERHEAD = 96 << 10
_LAST_COLLECTION = b"clast-collection"
_DAY = 86400.0


class Limits:
    def __init__(self, size: int, age: float) -> None:
        self.size = size
        self.age = age


def has_store(root: bytes) -> bool:
    """Of any format, so that a newer one is opened and refused."""
    try:
        return any(name[:1] == b"v" and name[1:].isdigit() for name in os.listdir(root))
    except FileNotFoundError:
        return False


def is_over_size(places: Places, store: Store, limits: Limits) -> bool:
    """Reads no more than two folders. Leaves out what killed runs have left."""
    items = sizes.layers(places) + sizes.compiled_modules(places)
    files = decode_count(store.database.get(FILE_BYTES))
    status = os.stat(store.database.path)
    # It has holes if it was collected on a full disk.
    size = min(status.st_size, status.st_blocks * 512) + files + sum(item.size for item in items)
    return size + OVERHEAD // 2 > limits.size


def size_on_disk(store: Store) -> int:
    return sizes.disk_usage(store.database.path) + sizes.disk_usage(store.blobs.folder)


def is_collection_due(places: Places, limits: Limits) -> bool:
    """Raises StoreError or OSError."""
    if not has_store(places.cache) or _is_being_collected(places):
        return False
    with Store(places.cache, patience=0) as store:
        last = decode_count(store.database.get(_LAST_COLLECTION)) / 1000
        if not last:
            note_collection(store)
        is_time = bool(last) and abs(time.time() - last) > min(_DAY, limits.age)
        return is_time or is_over_size(places, store, limits)


def note_collection(store: Store) -> None:
    store.database.write({_LAST_COLLECTION: encode_count(int(time.time() * 1000))})


def open_upkeep_lock(places: Places) -> int:
    """One process at a time collects."""
    return locks.open_lock(version_folder(places.cache) + b"/upkeep.lock")


def _is_being_collected(places: Places) -> bool:
    check_format(places.cache)
    lock = open_upkeep_lock(places)
    try:
        return not locks.try_acquire(lock, exclusive=False)
    finally:
        os.close(lock)
