"""Keeps git's part of a failed write-back, where the command had no lasting folder to work in."""

from __future__ import annotations

import marshal
import os
import shutil
from collections.abc import Iterator, Mapping

from snapcache.backends.contract import Difference
from snapcache.forks.git.cloning import copy_pins
from snapcache.forks.git.pins import RESCUED, Pins
from snapcache_store.files import write_atomically


def rescue(pins: Pins, written: Mapping[bytes, Mapping[bytes, bytes | None]], home: bytes) -> None:
    """`written` is as `sort_differences` gives it, and `home` is the new fork's."""
    if not written:
        return
    folder, paths = copy_pins(pins, home).folder + RESCUED, []
    os.mkdir(folder)
    for common, sources in written.items():
        for path, source in sources.items():
            paths.append((os.path.normpath(common + b"/" + path), source is not None))
            target = folder + paths[-1][0]
            if source and os.path.isdir(source) and not os.path.islink(source):
                os.makedirs(target, exist_ok=True)
            elif source and (os.path.islink(source) or os.path.isfile(source)):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)
            elif source:
                paths.pop()
    write_atomically(folder + b"-paths", marshal.dumps(paths), sync=False)


def rescued_differences(pins: Pins) -> Iterator[Difference]:
    """By absolute path."""
    folder = pins.folder + RESCUED
    with open(folder + b"-paths", "rb") as file:
        paths = marshal.load(file)
    return ((path, folder + path if exists else None) for path, exists in paths)
