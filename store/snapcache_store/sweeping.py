"""Removes what is not to be kept, and returns the space. The store must be open exclusively."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable

from snapcache_store import entries, refs, stat_cache
from snapcache_store.database import RECEIPT_FOLDER, encode_count
from snapcache_store.digest import Digest
from snapcache_store.durable_refs import RESERVE
from snapcache_store.errors import FullDiskError
from snapcache_store.files import remove_tree
from snapcache_store.inventory import Inventory, row_cost
from snapcache_store.shrinking import delete_in_place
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
    for folder, start in (
        (store.root, b"CACHEDIR.TAG."),
        (store.folder, b""),
        (store.folder + b"/" + RECEIPT_FOLDER, b""),
    ):
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.startswith(start) and name.endswith(b".partial"):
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
    entries together, and the files that they named go last. Where there is no room for the copy,
    room is won step by step. Raises FullDiskError if that comes to a halt.
    """
    kept: dict[bytes, Collection[bytes]] = {
        entries.TABLE: digests,
        refs.TABLE: names,
        refs.USE_TABLE: names,
        stat_cache.TABLE: stats,
    }
    file_bytes = sum(size for digest, size in inventory.files.items() if digest in digests)
    doomed = [store.blobs.file_path(digest) for digest in inventory.files if digest not in digests]

    def is_kept(key: bytes) -> bool:
        return key[:1] not in kept or key[1:] in kept[key[:1]]

    def rewrite() -> bool:
        rows = (
            (key, encode_count(file_bytes) if key == entries.FILE_BYTES else value)
            for key, value in database.scan(b"")
            if is_kept(key)
        )
        try:
            database.replace(rows)
        except FullDiskError:
            return False
        return True

    database = store.database
    is_done = rewrite()
    # Before the rewrite this is safe too: only what is being evicted names them.
    _remove_files(store, doomed)
    if is_done:
        return
    remove_tree(store.folder + b"/" + RESERVE)
    if not rewrite():
        # Names before data.
        keys = [key for key, _ in database.scan(b"") if not is_kept(key)]
        delete_in_place(database, sorted(keys, key=lambda key: key[:1] == entries.TABLE))
        if not rewrite():
            database.write({entries.FILE_BYTES: encode_count(file_bytes)})


def _remove_files(store: Store, paths: Iterable[bytes]) -> None:
    for path in paths:
        remove_tree(path)
    for folder, folders, files in os.walk(store.blobs.folder):
        if not folders and not files:
            os.rmdir(folder)
