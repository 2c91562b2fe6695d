"""Searches and words lists of paths within the workspace."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable


def within_any(path: bytes, roots: Container[bytes]) -> bytes:
    """The one of `roots` that the path is in, or empty."""
    while path and path not in roots:
        path = path.rpartition(b"/")[0]
    return path


def some_paths(paths: Iterable[bytes]) -> str:
    from snapcache.tasks.explaining import some_of

    return some_of(list(map(os.fsdecode, paths)))
