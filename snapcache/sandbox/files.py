"""A sandbox's `fs`: the same operations and the same errors from every provider."""

from __future__ import annotations

import codecs
import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from snapcache.errors import UsageError
from snapcache.sandbox.providers.contents import PIECE_SIZE, remove_all
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.paths import StrPath, encoded, failure, normalise, resolve
from snapcache.sandbox.results import Stat

_KINDS: dict[int, Literal["file", "folder", "link"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


class Files:
    """Failures are OSErrors, with the path as the caller spelled it."""

    def __init__(self, instance: Instance, cwd: bytes) -> None:
        self._instance = instance
        self._storage = instance.storage
        self._cwd = cwd

    def read(self, path: StrPath, *, offset: int = 0, size: int | None = None) -> bytes:
        """A range that reaches past the end is cut short."""
        size = sys.maxsize if size is None else size
        if not all(isinstance(number, int) and number >= 0 for number in (offset, size)):
            raise UsageError("`offset` and `size` must be whole numbers from 0 up")
        with self._using(path):
            return self._storage.read(self._resolve(path), offset, size)

    def read_text(self, path: StrPath) -> str:
        """As UTF-8, with line ends as they are."""
        return self.read(path).decode()

    def lines(self, path: StrPath) -> Iterator[str]:
        """Each line without its LF or CRLF, read in pieces. What is not UTF-8 becomes U+FFFD."""
        return self._lines(path, self.read(path, size=PIECE_SIZE))

    def write(self, path: StrPath, data: bytes | str, *, append: bool = False) -> None:
        """Makes missing parents. Text is written as UTF-8."""
        if not isinstance(data, str | bytes | bytearray | memoryview):
            raise UsageError(f"`data` must be bytes or text, not {type(data).__name__}")
        content = data.encode() if isinstance(data, str) else bytes(data)
        with self._using(path, writes=True):
            try:
                place = self._resolve(path)
            except FileNotFoundError:
                self._make_folders(os.path.dirname(normalise(path, self._cwd)))
                place = self._resolve(path)
            self._storage.write(place, content, append=append)

    def stat(self, path: StrPath) -> Stat:
        with self._using(path):
            return _stat_of(self._storage.lstat(self._resolve(path)))

    def lstat(self, path: StrPath) -> Stat:
        with self._using(path):
            return _stat_of(self._storage.lstat(self._resolve(path, follow=False)))

    def exists(self, path: StrPath) -> bool:
        """Whether `stat` succeeds."""
        try:
            self.stat(path)
        except OSError:
            return False
        return True

    def readdir(self, path: StrPath = ".") -> list[str]:
        """Names, sorted."""
        with self._using(path):
            return sorted(map(os.fsdecode, self._storage.listdir(self._resolve(path))))

    def readlink(self, path: StrPath) -> str:
        with self._using(path):
            return os.fsdecode(self._storage.readlink(self._resolve(path, follow=False)))

    def mkdir(self, path: StrPath, *, recursive: bool = False) -> None:
        """`recursive` makes missing parents, and accepts a folder that is there."""
        with self._using(path, writes=True):
            if recursive:
                self._make_folders(normalise(path, self._cwd))
            else:
                self._storage.mkdir(self._resolve(path, follow=False))

    def symlink(self, text: StrPath, path: StrPath) -> None:
        """Make `path` a link. Its text is kept as it is, and means what it would to a command."""
        with self._using(path, writes=True):
            self._storage.symlink(encoded(text, "a link"), self._resolve(path, follow=False))

    def chmod(self, path: StrPath, mode: int) -> None:
        if not (isinstance(mode, int) and 0 <= mode <= 0o777):
            raise UsageError(f"`mode` must be a number from 0 to 0o777, not {mode!r}")
        with self._using(path, writes=True):
            self._storage.chmod(self._resolve(path), mode)

    def rm(self, path: StrPath, *, recursive: bool = False) -> None:
        """A file, a link or an empty folder; with `recursive`, any folder but the root."""
        with self._using(path, writes=True):
            place = self._movable(path)
            if recursive:
                remove_all(self._storage, place)
            elif stat.S_ISDIR(self._storage.lstat(place).st_mode):
                self._storage.rmdir(place)
            else:
                self._storage.unlink(place)

    def rename(self, source: StrPath, target: StrPath) -> None:
        """Replaces a file, or an empty folder, at `target`."""
        with self._using(source, target, writes=True):
            self._storage.rename(self._movable(source), self._movable(target))

    @contextmanager
    def _using(
        self, path: StrPath, other: StrPath | None = None, *, writes: bool = False
    ) -> Iterator[None]:
        with self._instance.in_use(writes=writes):
            try:
                yield
            except OSError as error:
                second = None if other is None else os.fspath(other)
                raise OSError(error.errno, error.strerror, os.fspath(path), None, second) from None

    def _resolve(self, path: StrPath, *, follow: bool = True) -> bytes:
        place = normalise(path, self._cwd)
        return resolve(self._storage, self._instance.root, place, follow=follow)

    def _movable(self, path: StrPath) -> bytes:
        if place := self._resolve(path, follow=False):
            return place
        raise failure(errno.EBUSY)

    def _make_folders(self, path: bytes) -> None:
        spelled = "/" + os.fsdecode(path)
        try:
            place = self._resolve(spelled, follow=False)
        except FileNotFoundError:
            self._make_folders(os.path.dirname(path))
            place = self._resolve(spelled, follow=False)
        try:
            self._storage.mkdir(place)
        except FileExistsError as error:
            try:
                is_folder = stat.S_ISDIR(self._storage.lstat(self._resolve(spelled)).st_mode)
            except OSError:
                is_folder = False
            if not is_folder:
                raise error

    def _lines(self, path: StrPath, first: bytes) -> Iterator[str]:
        offset, piece = len(first), first.removeprefix(codecs.BOM_UTF8)
        begun: list[bytes] = []
        while piece:
            *ended, rest = piece.split(b"\n")
            for end in ended:
                yield b"".join((*begun, end)).removesuffix(b"\r").decode(errors="replace")
                begun.clear()
            begun.append(rest)
            piece = self.read(path, offset=offset, size=PIECE_SIZE)
            offset += len(piece)
        if last := b"".join(begun):
            yield last.decode(errors="replace")


def _stat_of(status: os.stat_result) -> Stat:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode))
    return Stat(
        kind=kind or "other",
        size=status.st_size if kind in ("file", "link") else 0,
        mode=status.st_mode & 0o777,
        mtime_ns=status.st_mtime_ns,
    )
