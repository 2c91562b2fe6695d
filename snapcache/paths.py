"""Compares paths, and names a few of them in a message. Nothing here reads the disk."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable


_NAMES_SHOWN = 3


def record_path(path: bytes, workspace: bytes) -> bytes:
    """A path as records name it: relative within the workspace, else absolute."""
    prefix = workspace.rstrip(b"/") + b"/"
    if path == workspace:
        return b"."
    return path[len(prefix) :] if path.startswith(prefix) else path


def is_within(path: bytes, folder: bytes) -> bool:
    return path == folder or path.startswith(folder.rstrip(b"/") + b"/")


def within_any(path: bytes, roots: Container[bytes]) -> bytes:
    """The one of `roots` that the path is in, or empty."""
    while path and path not in roots:
        path = path.rpartition(b"/")[0]
    return path


def folders_above(paths: Iterable[bytes]) -> set[bytes]:
    """Of relative paths. The top, which has no name, is left out."""
    folders: set[bytes] = set()
    for path in paths:
        while (path := path.rpartition(b"/")[0]) and path not in folders:
            folders.add(path)
    return folders


def some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def some_paths(paths: Iterable[bytes]) -> str:
    return some_of(list(map(os.fsdecode, paths)))
