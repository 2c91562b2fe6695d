"""Compares an unpacked layer with the tree that it is named after."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from snapcache.upkeep.leftovers import is_still_at
from snapcache_store import locks
from snapcache_store.digest import Digest, digest_file
from snapcache_store.errors import DamagedError
from snapcache_store.folders import Progress
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, Entry, measure_tree, walk_tree

_KIND_TESTS = {FILE: stat.S_ISREG, FOLDER: stat.S_ISDIR, LINK: stat.S_ISLNK}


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
        return _first_difference(store, layer, progress) if is_still_at(layer, lock) else ""
    finally:
        os.close(lock)


def _tree_of(layer: bytes) -> Digest:
    return Digest(bytes.fromhex(os.path.basename(layer).decode()))


def _first_difference(store: Store, layer: bytes, progress: Progress) -> str:
    unmatched = {b"": set(os.listdir(layer))}
    for path, entry in walk_tree(store.blobs, _tree_of(layer)):
        parent = os.path.dirname(path)
        if parent not in unmatched:
            continue
        if entry.name not in unmatched[parent]:
            return f"{os.fsdecode(path)} is missing"
        unmatched[parent].remove(entry.name)
        # Its recorded mode may keep even its owner out.
        with suppress(PermissionError):
            if not _matches(layer + b"/" + path, entry):
                return f"{os.fsdecode(path)} has changed"
            if entry.kind == FOLDER:
                unmatched[path] = set(os.listdir(layer + b"/" + path))
        progress(entry.size)
    extra = (os.path.join(folder, name) for folder, names in unmatched.items() for name in names)
    return next((f"{os.fsdecode(path)} does not belong in it" for path in extra), "")


def _matches(path: bytes, entry: Entry) -> bool:
    mode = os.lstat(path).st_mode
    if not _KIND_TESTS[entry.kind](mode):
        return False
    if entry.kind == LINK:
        return os.readlink(path) == entry.content
    return stat.S_IMODE(mode) == entry.mode and (
        entry.kind == FOLDER or digest_file(path) == entry.digest
    )
