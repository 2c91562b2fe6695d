"""Measures what the cache holds beside its store. Every miss asks, so this imports little."""

from __future__ import annotations

import os
import stat

from snapcache.places import Places
from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.files import open_own


class Item:
    def __init__(self, path: bytes, size: int, last_use: float) -> None:
        self.path = path
        self.size = size
        self.last_use = last_use


def layers(places: Places, *, keep_sizes: bool = True) -> list[Item]:
    found = []
    for path in paths_in(places.layers):
        name = os.path.basename(path)
        if len(name) == 2 * DIGEST_SIZE and not name.strip(b"0123456789abcdef"):
            last_use = _mtime(path + b".used") or _mtime(path)
            found.append(Item(path, _layer_size(path, keep=keep_sizes), last_use))
    return found


def compiled_modules(places: Places) -> list[Item]:
    paths = [path for path in paths_in(places.compiled) if not path.endswith(b".partial")]
    return [Item(path, disk_usage(path), _mtime(path)) for path in paths]


def disk_usage(path: bytes) -> int:
    """As `du` counts. What vanishes meanwhile, or can't be read, counts as nothing."""
    total, pending = 0, [path]
    while pending:
        try:
            status = os.lstat(path := pending.pop())
        except OSError:
            continue
        total += status.st_blocks * 512
        if stat.S_ISDIR(status.st_mode):
            pending += paths_in(path)
    return total


def _layer_size(path: bytes, *, keep: bool) -> int:
    """A layer never changes, so it is walked only once."""
    try:
        with open(path + b".size", "rb") as note:
            return abs(int(note.read(20)))
    except (OSError, ValueError):
        size = disk_usage(path) + disk_usage(path + b".list")
    if keep:
        try:
            with open(open_own(path + b".size", os.O_WRONLY | os.O_TRUNC), "wb") as new_note:
                new_note.write(b"%d" % size)
        except OSError:
            pass
    return size


def paths_in(folder: bytes) -> list[bytes]:
    try:
        return [folder + b"/" + name for name in os.listdir(folder)]
    except OSError:
        return []


def _mtime(path: bytes) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0.0
