"""What a backend starts from: layers over a base folder, some of whose paths are hidden."""

from __future__ import annotations

import os
from stat import S_ISDIR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence

    # A folder (empty for none), and the paths that it removes from the levels beneath it.
    Level = tuple[bytes, frozenset[bytes]]


class Layer:
    """`removed` are paths of the layers beneath. `holders` hold the workspace's own path.

    `changed` are files of the base that it has its own version of.
    One with an empty `folder` only removes, and can't be mounted.
    """

    __slots__ = ("changed", "folder", "holders", "removed")

    def __init__(
        self,
        folder: bytes,
        removed: Collection[bytes] = (),
        holders: Collection[bytes] = (),
        changed: Collection[bytes] = (),
    ) -> None:
        self.folder = folder
        self.removed = removed
        self.holders = holders
        self.changed = changed


class Stack:
    """`layers` go from bottom to top. Paths are relative, and no link on them is followed.

    It reads as an overlay of these folders would, without mounting one.
    """

    def __init__(
        self, base: bytes, layers: Sequence[Layer] = (), hidden: Collection[bytes] = ()
    ) -> None:
        self.base = base
        self.layers = layers
        self.hidden = hidden
        self._merged: dict[bytes, list[Level]] = {
            b"": [
                *((layer.folder, frozenset(layer.removed)) for layer in reversed(layers)),
                (b"", frozenset(hidden)),
                (base, frozenset()),
            ]
        }

    def keeps_folder(self, path: bytes) -> bool:
        """Whether it is a folder of the base that still shows, if perhaps with another mode."""
        places = (self.find(path), self.base + b"/" + path)
        return all(place and os.path.isdir(place) and not os.path.islink(place) for place in places)

    def find(self, path: bytes) -> bytes | None:
        """Where a path really is."""
        for folder, removed in self._levels(path.rpartition(b"/")[0]):
            if folder and os.path.lexists(folder + b"/" + path):
                return folder + b"/" + path
            if path in removed:
                break
        return None

    def entries(self, path: bytes) -> dict[bytes, os.DirEntry[bytes]]:
        """By path. Empty unless the path is a folder."""
        prefix = path and path + b"/"
        found: dict[bytes, os.DirEntry[bytes]] = {}
        gone: list[frozenset[bytes]] = []
        for folder, removed in self._levels(path):
            if folder:
                with os.scandir(folder + b"/" + path) as listing:
                    for entry in listing:
                        child = prefix + entry.name
                        if not gone or not any(child in paths for paths in gone):
                            found.setdefault(child, entry)
            if removed:
                gone.append(removed)
        return found

    def walk(self, path: bytes) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
        """All below a path, each folder before its content."""
        pending = list(self.entries(path).items())[::-1]
        while pending:
            child, entry = pending.pop()
            yield child, entry
            if entry.is_dir(follow_symlinks=False):
                pending += reversed(self.entries(child).items())

    def _levels(self, path: bytes) -> list[Level]:
        """Those that have a say in a folder's content, from the top."""
        unknown, known = [], path
        while known not in self._merged:
            unknown.append(known)
            known = known.rpartition(b"/")[0]
        for child in reversed(unknown):
            levels: list[Level] = []
            for folder, removed in self._merged[known]:
                mode = _mode(folder + b"/" + child) if folder else 0
                if mode and not S_ISDIR(mode):
                    break
                levels.append((folder if mode else b"", removed))
                if child in removed:
                    break
            self._merged[known := child] = levels
        return self._merged[path]


def _mode(path: bytes) -> int:
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
