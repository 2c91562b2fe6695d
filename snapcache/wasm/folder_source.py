"""A folder on disk as the source of a grant."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from snapcache.errors import UsageError
from snapcache.wasm.errors import quoted
from snapcache.wasm.grants import FILE, FOLDER, LINK, Info, info_of

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY


class FolderSource:
    """Sockets, FIFOs and devices are absent. Use it in a `with` block.

    Each folder on the way is opened without following links, so not even a link that is swapped
    in during the run leads outside.
    """

    def __init__(self, folder: bytes) -> None:
        self.folder = folder
        with self._reading(b""):
            self._top = os.open(folder, _FOLDER_FLAGS)
        # Guests work in one folder and on one file at a time, so the last of each is kept open.
        self._last: dict[str, tuple[bytes, int]] = {}

    def __enter__(self) -> FolderSource:
        return self

    def __exit__(self, *_: object) -> None:
        while self._last:
            os.close(self._last.popitem()[1][1])
        top, self._top = self._top, -1
        os.close(top)

    def look(self, path: bytes) -> Info | None:
        parent, _, name = path.rpartition(b"/")
        with self._reading(path):
            try:
                folder = self._open_folder(parent)
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                return None
            return info_of(status, lambda: os.readlink(name, dir_fd=folder))

    def list(self, path: bytes) -> dict[bytes, str]:
        with self._reading(path), os.scandir(self._open_folder(path)) as entries:
            return {os.fsencode(each.name): kind for each in entries if (kind := _kind_of(each))}

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        with self._reading(path):
            if FILE not in self._last or self._last[FILE][0] != path:
                parent, _, name = path.rpartition(b"/")
                # O_NONBLOCK: it may have become a FIFO since `look`.
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                self._keep(FILE, path, os.open(name, flags, dir_fd=self._open_folder(parent)))
            return os.pread(self._last[FILE][1], size, offset)

    def _open_folder(self, path: bytes) -> int:
        if not path:
            return self._top
        if FOLDER not in self._last or self._last[FOLDER][0] != path:
            descriptor, reached = self._top, []
            for name in path.split(b"/"):
                descriptor = os.open(name, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=descriptor)
                reached.append(name)
                self._keep(FOLDER, b"/".join(reached), descriptor)
        return self._last[FOLDER][1]

    def _keep(self, kind: str, path: bytes, descriptor: int) -> None:
        if kind in self._last:
            os.close(self._last[kind][1])
        self._last[kind] = (path, descriptor)

    @contextmanager
    def _reading(self, path: bytes) -> Iterator[None]:
        """A failure ends the run. Told to the guest, it would make a result that no input shows."""
        try:
            yield
        except OSError as error:
            shown = quoted(os.fsdecode(self.folder + b"/" + path if path else self.folder))
            raise UsageError(f"the input {shown} can't be read ({error.strerror})") from error


def _kind_of(entry: os.DirEntry[str]) -> str | None:
    if entry.is_symlink():
        return LINK
    return FOLDER if entry.is_dir() else FILE if entry.is_file() else None
