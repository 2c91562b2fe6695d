"""What the cache holds beside its store: layers, compiled wasm, and what killed runs have left."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from snapcache.places import Places
from snapcache_store import locks
from snapcache_store.files import partial_name, remove_tree

_DIGEST = re.compile(rb"[0-9a-f]{64}")
_SCRATCH = re.compile(rb"snapcache-[0-9a-f]{16}")
_NOTES = (b".used", b".size")
# A folder is made a moment before its owner locks it, and stays empty until then.
_UNLOCKED_SECONDS = 60


class Item(NamedTuple):
    path: bytes
    size: int
    last_use: float


def layers(places: Places, *, keep_sizes: bool = True) -> list[Item]:
    found = []
    for path in _paths_in(places.layers):
        if _DIGEST.fullmatch(os.path.basename(path)):
            last_use = _mtime(path + b".used") or _mtime(path)
            found.append(Item(path, _layer_size(path, keep=keep_sizes), last_use))
    return found


def compiled_modules(places: Places) -> list[Item]:
    paths = [path for path in _paths_in(places.compiled) if not path.endswith(b".partial")]
    return [Item(path, disk_usage(path), _mtime(path)) for path in paths]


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
        for path in _paths_in(places.layers) + _paths_in(places.compiled)
        if path.endswith(b".partial") or (path.endswith(_NOTES) and not os.path.exists(path[:-5]))
    ]


def scratch_folders(parents: Iterable[bytes]) -> list[bytes]:
    found = []
    for path in {path for parent in parents for path in _paths_in(parent)}:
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


def disk_usage(path: bytes) -> int:
    """As `du` counts. What vanishes meanwhile, or can't be read, counts as nothing."""
    total, pending = 0, [path]
    while pending:
        with suppress(OSError):
            status = os.lstat(path := pending.pop())
            total += status.st_blocks * 512
            if stat.S_ISDIR(status.st_mode):
                pending += _paths_in(path)
    return total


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


def _layer_size(path: bytes, *, keep: bool) -> int:
    """A layer never changes, so it is walked only once."""
    with suppress(OSError, ValueError), open(path + b".size", "rb") as note:
        return abs(int(note.read(20)))
    size = disk_usage(path)
    if keep:
        with suppress(OSError), open(path + b".size", "wb") as new_note:
            new_note.write(b"%d" % size)
    return size


def _paths_in(folder: bytes) -> list[bytes]:
    try:
        return [folder + b"/" + name for name in os.listdir(folder)]
    except OSError:
        return []


def _mtime(path: bytes) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0.0
