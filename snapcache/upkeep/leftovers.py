"""Removes what the cache holds beside its store: layers, and what killed runs have left."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from snapcache.forks.setup import layer_list
from snapcache.places import Places
from snapcache.upkeep.sizes import disk_usage, paths_in
from snapcache_store import locks
from snapcache_store.files import partial_name, remove_tree

_SCRATCH = re.compile(rb"snapcache-[0-9a-f]{16}")
_NOTES = (b".used", b".size", layer_list.SUFFIX)
# A folder is made a moment before its owner locks it, and stays empty until then.
_UNLOCKED_SECONDS = 60


def is_in_use(path: bytes) -> bool:
    with _claimed(path) as is_ours:
        return not is_ours and os.path.lexists(path)


def is_still_at(path: bytes, descriptor: int) -> bool:
    """Between opening a layer and locking it, someone may remove it and unpack another there."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except OSError:
        return False


def remove_layer(path: bytes) -> bool:
    """False if a fork has it mounted."""
    with _claimed(path) as is_ours:
        if is_ours:
            # First, so that no fork finds half a layer.
            os.rename(path, doomed := partial_name(path))
            for note in _NOTES:
                remove_tree(path + note)
            remove_tree(doomed)
        return is_ours


def partials(places: Places) -> list[bytes]:
    """Layers and modules that were being written, and notes of layers that have gone."""
    return [
        path
        for path in paths_in(places.layers) + paths_in(places.compiled)
        if path.endswith(b".partial") or (path.endswith(_NOTES) and not os.path.exists(path[:-5]))
    ]


def scratch_folders(parents: Iterable[bytes]) -> list[bytes]:
    found = []
    for path in {path for parent in parents for path in paths_in(parent)}:
        with suppress(OSError):
            if _SCRATCH.fullmatch(os.path.basename(path)):
                status = os.lstat(path)
                is_settled = time.time() - status.st_mtime > _UNLOCKED_SECONDS or os.listdir(path)
                if status.st_uid == os.geteuid() and is_settled:
                    found.append(path)
    return found


def remove_abandoned(paths: Iterable[bytes], *, dry_run: bool) -> list[int]:
    """Remove those that nobody holds a lock on. Returns their sizes."""
    sizes = []
    for path in paths:
        # One that can't be removed must not keep the rest from going.
        with suppress(OSError, RecursionError), _claimed(path) as is_ours:
            if is_ours:
                size = disk_usage(path)
                if not dry_run:
                    remove_tree(path)
                sizes.append(size)
    return sizes


@contextmanager
def _claimed(path: bytes) -> Iterator[bool]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        yield False
        return
    try:
        yield locks.try_acquire(descriptor, exclusive=True) and is_still_at(path, descriptor)
    finally:
        os.close(descriptor)
