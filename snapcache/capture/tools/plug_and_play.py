"""Yarn's Plug'n'Play finds packages in archives outside the workspace, by relative paths."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

MAPS = (b".pnp.cjs", b".pnp.data.json")
_LOCATION = re.compile(rb'("packageLocation": ")([^"]*)')
# Such a path has a name, a number of levels to go up, and the way from there.
_VIRTUAL = re.compile(rb"(.*?/__virtual__/[^/]+/)(\d+)/(.*)")


def archives_in(text: bytes, folder: bytes) -> set[bytes]:
    """Those that a map in that folder leads to."""
    paths = (_target(location, folder) for _, location in _LOCATION.findall(text))
    return {path.partition(b".zip/")[0] + b".zip" for path in paths if b".zip/" in path}


def moved_map(text: bytes, old: bytes, new: bytes, move: Callable[[bytes], bytes]) -> bytes:
    """From one folder to another. `move` gives the new path of an archive."""

    def relocate(found: re.Match[bytes]) -> bytes:
        if b".zip/" not in (target := _target(found[2], old)):
            return found[0]
        if virtual := _VIRTUAL.fullmatch(found[2]):
            way = os.path.relpath(move(target), _base_of(virtual[1], new))
            rest = re.sub(rb"^(\.\./)*", b"", way)
            return b"%s%s%d/%s/" % (found[1], virtual[1], (len(way) - len(rest)) // 3, rest)
        way = os.path.relpath(move(target), new)
        return b"%s%s%s/" % (found[1], b"" if way.startswith(b"../") else b"./", way)

    return _LOCATION.sub(relocate, text)


def _target(location: bytes, folder: bytes) -> bytes:
    if virtual := _VIRTUAL.fullmatch(location):
        folder, location = _base_of(virtual[1], folder), b"../" * int(virtual[2]) + virtual[3]
    return os.path.normpath(os.path.join(folder, location))


def _base_of(virtual: bytes, folder: bytes) -> bytes:
    return os.path.normpath(os.path.join(folder, virtual, b"../.."))
