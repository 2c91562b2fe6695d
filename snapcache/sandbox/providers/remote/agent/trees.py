"""Tells the caller what has changed, hands over new content, and puts a tree in place."""

from __future__ import annotations

import fcntl
import hashlib
import os
import stat
from io import FileIO

from .home import Home
from .host import mode_at, remove_all
from .objects import FILE, FOLDER, LINK, LackingError, Objects
from .scanner import VANISHED_ERRORS, Scanner
from .wire import PIECE_SIZE, batches, compressed, raw, text
from .worker import Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .scanner import State


def serve_trees(line: Line, home: Home) -> None:
    # A worker that the caller has dropped may still be finishing its last calls.
    fcntl.flock(os.open(home.folder + b"/digests", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    objects = Objects(home)
    trees = _Trees(home, objects)
    line.answer_calls(
        {
            "lacking": objects.lacking,
            "put": objects.put,
            "load": trees.load,
            "scan": trees.scan,
            "offer": trees.offer,
            "more": trees.more,
            "name": trees.name,
        }
    )


class _Trees:
    def __init__(self, home: Home, objects: Objects) -> None:
        self._root = home.root
        self._staging = home.folder + b"/leaving"
        self._objects = objects
        self._scanner = Scanner(home)
        # The files as the caller knows them.
        self._told: dict[bytes, State] = {}
        self._offered: list[bytes] = []
        self._hashes: dict[int, bytes] = {}
        self._batches: Iterator[tuple[list[tuple[str, int]], bytes]] = iter(())

    def scan(self, _: bytes) -> list[list[Any]]:
        """Each path that has changed since the last `scan` or `load`, with its state if any."""
        if not stat.S_ISDIR(mode_at(self._root)):
            raise OSError("its root folder is gone")
        with self._scanner:
            found = self._scanner.scan()
        told, self._told = self._told, found
        return [[text(path)] for path in told if path not in found] + [
            [text(path), *state]
            for path, state in found.items()
            if told.get(path) != state or (state[0] == FILE and not state[2])
        ]

    def offer(self, _: bytes, paths: list[str]) -> None:
        """`more` then gives these files in batches, and `name` says what they turned out to be."""
        remove_all(self._staging)
        os.mkdir(self._staging)
        self._offered, self._hashes = list(map(raw, paths)), {}
        self._batches = batches(("", self._pack(number)) for number in range(len(paths)))

    def more(self, _: bytes) -> tuple[list[tuple[str, int]], bytes]:
        return next(self._batches, ([], b""))

    def name(self, _: bytes, rows: list[tuple[str, int] | None]) -> None:
        """The digest and size of each. From now on the cache has them, for a restore or a fork."""
        for number, row in enumerate(rows):
            path = self._offered[number]
            kind, mode, _content, _size, mtime = self._told.pop(path)
            if row:
                self._told[path] = (kind, mode, row[0], row[1], mtime)
                self._objects.adopt(b"%b/%d" % (self._staging, number), FILE + row[0])
        self._scanner.learn((self._hashes[n], row[0]) for n, row in enumerate(rows) if row)

    def load(self, _: bytes, tree: str) -> bool:
        """Returns False if an object is lacking after all. It can then be done again."""
        learned: list[tuple[bytes, str]] = []
        try:
            wanted = dict(self._walk(tree, b""))
            _open_folder(self._root)
            with self._scanner:
                present = self._scanner.scan()
            self._rewind(present, wanted, learned)
        except LackingError:
            return False
        finally:
            self._scanner.learn(learned)
        self._told = wanted
        return True

    def _pack(self, number: int) -> Iterator[bytes] | None:
        try:
            return self._pieces(number, self._scanner.open(self._offered[number]))
        except OSError as error:
            if error.errno not in VANISHED_ERRORS:
                raise
            return None

    def _pieces(self, number: int, source: FileIO) -> Iterator[bytes]:
        def read() -> Iterator[bytes]:
            # No further than its present end, for a command may be adding to it.
            rest = os.fstat(source.fileno()).st_size
            while rest:
                piece = source.read(min(rest, PIECE_SIZE))
                if not piece:
                    return
                rest -= len(piece)
                hasher.update(piece)
                yield piece

        hasher = hashlib.sha256()
        with source, open(b"%b/%d" % (self._staging, number), "wb") as copy:
            for piece in compressed(read()):
                copy.write(piece)
                yield piece
        self._hashes[number] = hasher.digest()

    def _walk(self, tree: str, prefix: bytes) -> Iterator[tuple[bytes, State]]:
        for name, kind, mode, content, size, mtime in self._objects.listing(tree):
            yield prefix + raw(name), (kind, mode, "" if kind == FOLDER else content, size, mtime)
            if kind == FOLDER:
                yield from self._walk(content, prefix + raw(name) + b"/")

    def _rewind(
        self,
        present: dict[bytes, State],
        wanted: dict[bytes, State],
        learned: list[tuple[bytes, str]],
    ) -> None:
        due = set()
        for path in {*present, *wanted}:
            if present.get(path) != wanted.get(path):
                while path and path not in due:
                    due.add(path)
                    path = os.path.dirname(path)
        folders = {b""}
        for path in sorted(due):
            if os.path.dirname(path) not in folders:
                continue  # it has gone with its folder
            place, was, state = self._root + b"/" + path, present.get(path), wanted.get(path)
            if not state:
                remove_all(place)
            elif state[0] == FOLDER:
                _open_folder(place)
                folders.add(path)
            else:
                if not was or was[:3] != state[:3]:
                    self._replace(place, state, learned)
                os.utime(place, ns=(state[4], state[4]), follow_symlinks=False)
        for path in sorted(folders - {b""}, reverse=True):
            _, mode, _, _, mtime = wanted[path]
            os.chmod(self._root + b"/" + path, mode)
            os.utime(self._root + b"/" + path, ns=(mtime, mtime))

    def _replace(self, place: bytes, state: State, learned: list[tuple[bytes, str]]) -> None:
        """By a rename, so that a server which reads the file never finds half of it."""
        kind, mode, content = state[:3]
        staged = os.path.dirname(place) + b"/.snapcache-" + os.urandom(8).hex().encode()
        try:
            if kind == LINK:
                os.symlink(raw(content), staged)
            else:
                hasher = hashlib.sha256()
                with open(staged, "xb") as file:
                    os.fchmod(file.fileno(), mode)
                    for piece in self._objects.read(FILE + content):
                        hasher.update(piece)
                        if piece.strip(b"\0"):
                            file.write(piece)
                        else:
                            file.seek(len(piece), os.SEEK_CUR)  # it stays a hole
                    file.truncate()
                learned.append((hasher.digest(), content))
            if stat.S_ISDIR(mode_at(place)):
                remove_all(place)
            os.rename(staged, place)
        except BaseException:
            remove_all(staged)
            raise


def _open_folder(place: bytes) -> None:
    """A folder that is there stays, for a process may work in it or watch it."""
    mode = mode_at(place)
    if not stat.S_ISDIR(mode):
        remove_all(place)
        os.mkdir(place, 0o700)
    elif mode & 0o700 != 0o700:
        os.chmod(place, 0o700)
