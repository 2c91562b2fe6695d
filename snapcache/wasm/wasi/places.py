"""Where a guest's path leads. The rules for links and trailing slashes are those of Linux."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from snapcache.wasm.grants import FOLDER, LINK
from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.nodes import Folder, Node
from snapcache_store.trees import MAX_NAME

_MAX_LINKS_FOLLOWED = 40


class Last(Enum):
    """What a call wants of a path's last name."""

    ENTRY = auto()  # the name itself, to make, move or remove it
    NODE = auto()  # what it names, which is a link's target only before a slash
    TARGET = auto()  # what it leads to
    NEW_TARGET = auto()  # the same, to make a file there, which no slash may follow


class Place(NamedTuple):
    """`name` is empty if the path ends in `.` or `..`."""

    folder: Folder
    name: bytes
    node: Node | None
    has_slash: bool = False

    def existing(self) -> Node:
        if self.node is None:
            raise RefusedError(Errno.NOENT)
        if self.has_slash and self.node.kind != FOLDER:
            raise RefusedError(Errno.NOTDIR)
        return self.node


def resolve(
    start: Folder, path: bytes, last: Last, *, may_climb: bool, check_stop: Callable[[], None]
) -> Place:
    """Unless `may_climb`, neither `..` nor a link leads above `start`."""
    pending = _reversed_names(path)
    has_slash = path.endswith(b"/")
    folder, links = start, 0
    while pending:
        check_stop()
        name = pending.pop()
        if name == b"..":
            if folder.parent is None or (folder is start and not may_climb):
                raise RefusedError(Errno.NOTCAPABLE)
            folder = folder.parent
        elif name != b".":
            if len(name) > MAX_NAME:
                raise RefusedError(Errno.NAMETOOLONG)
            node = folder.child(name)
            if node and node.kind == LINK and (pending or _follows(last, has_slash=has_slash)):
                if (links := links + 1) > _MAX_LINKS_FOLLOWED:
                    raise RefusedError(Errno.LOOP)
                has_slash |= not pending and node.data.endswith(b"/")
                pending += _reversed_names(bytes(node.data))
            elif not pending:
                return Place(folder, name, node, has_slash)
            elif isinstance(node, Folder):
                folder = node
            else:
                raise RefusedError(Errno.NOTDIR if node else Errno.NOENT)
    return Place(folder, b"", folder)


def _follows(last: Last, *, has_slash: bool) -> bool:
    return last is Last.TARGET or last is (Last.NODE if has_slash else Last.NEW_TARGET)


def _reversed_names(path: bytes) -> list[bytes]:
    """An absolute path, or the text of an absolute link, would name something of the host's."""
    if path.startswith(b"/"):
        raise RefusedError(Errno.NOTCAPABLE)
    return [name for name in reversed(path.split(b"/")) if name]
