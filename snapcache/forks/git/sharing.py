"""Shares the host's objects by hard links, which outlast the host's own gc."""

from __future__ import annotations

import os
from contextlib import suppress

from snapcache.backends.overlay.lowers import take_attributes
from snapcache.forks.git import layout

_MAX_PASSES = 4


def share_store(source: bytes, target: bytes) -> None:
    """Links what never changes, and copies the rest and whatever can't be linked."""
    import shutil

    # A gc may move objects into a pack meanwhile, so look until nothing is new.
    for _ in range(_MAX_PASSES):
        missing = _missing(source, target)
        for path in missing:
            with suppress(FileNotFoundError):
                if b"info/" in path or not _link(source + path, target + path):
                    shutil.copy2(source + path, target + path)
        if not missing:
            break


def keep_objects(source: bytes, target: bytes) -> None:
    """Does nothing across file systems: a copy of all history would cost too much."""
    with suppress(OSError):
        if os.stat(source).st_dev == os.stat(os.path.dirname(target)).st_dev:
            for path in _missing(source, target):
                if layout.is_object_file(path[1:]):
                    _link(source + path, target + path)


def _missing(source: bytes, target: bytes) -> list[bytes]:
    """Makes the folders, and lists the files that they lack, each with a leading slash."""
    missing = []
    for folder, _, names in os.walk(source):
        prefix = folder[len(source) :]
        if not os.path.isdir(target + prefix):
            os.makedirs(target + prefix)
            with suppress(FileNotFoundError):
                take_attributes(target + prefix, os.stat(folder))
        absent = set(names).difference(os.listdir(target + prefix))
        missing += [prefix + b"/" + name for name in absent if not layout.is_transient(name)]
    return missing


def _link(source: bytes, target: bytes) -> bool:
    try:
        os.link(source, target)
    except OSError:
        return False
    return True
