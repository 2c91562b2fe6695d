"""Removes what is not to be kept, and returns the space. The store must be open exclusively."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator

from snapcache_store import entries, refs, stat_cache
from snapcache_store.database import encode_count
from snapcache_store.digest import Digest
from snapcache_store.errors import FullDiskError
from snapcache_store.files import remove_tree
from snapcache_store.inventory import Inventory, row_cost
from snapcache_store.store import Store


def useful_stats(store: Store, room: int) -> dict[bytes, int]:
    """The paths whose stat-cache entries still hold, each with its cost, up to `room` bytes."""
    useful = {}
    for path, entry in store.database.scan(stat_cache.TABLE):
        if stat_cache.is_current(path, entry):
            cost = row_cost(1 + len(path), len(entry))
            if (room := room - cost) < 0:
                break
            useful[path] = cost
    return useful


def remove_strays(store: Store, inventory: Inventory) -> None:
    """What killed writers have left."""
    for path in inventory.strays:
        remove_tree(path)
    for folder in (store.root, store.folder):
        for name in os.listdir(folder):
            if name.startswith((b"data.lmdb.", b"CACHEDIR.TAG.")) and name.endswith(b".partial"):
                remove_tree(folder + b"/" + name)


def sweep(
    store: Store,
    inventory: Inventory,
    *,
    names: Collection[bytes],
    digests: Collection[Digest],
    stats: Collection[bytes],
) -> None:
    """Keep only these refs, blobs and stat-cache entries.

    LMDB never shrinks its file, so they are copied to a new one. One rename then drops refs and
    entries together, and the files that they named go last.
    """
    kept: dict[bytes, Collection[bytes]] = {
        entries.TABLE: digests,
        refs.TABLE: names,
        refs.USE_TABLE: names,
        stat_cache.TABLE: stats,
    }
    file_bytes = sum(size for digest, size in inventory.files.items() if digest in digests)
    doomed = [store.blobs.file_path(digest) for digest in inventory.files if digest not in digests]

    def rows() -> Iterator[tuple[bytes, bytes]]:
        for key, value in store.database.scan(b""):
            if key == entries.FILE_BYTES:
                yield key, encode_count(file_bytes)
            elif key[:1] not in kept or key[1:] in kept[key[:1]]:
                yield key, value

    try:
        store.database.replace(rows())
    except FullDiskError:
        # Only what is being evicted names these, so a crash in between costs no more than a miss.
        _remove_files(store, doomed)
        store.database.replace(rows())
    _remove_files(store, doomed)


def _remove_files(store: Store, paths: Iterable[bytes]) -> None:
    for path in paths:
        remove_tree(path)
    for folder, folders, files in os.walk(store.blobs.folder):
        if not folders and not files:
            os.rmdir(folder)
