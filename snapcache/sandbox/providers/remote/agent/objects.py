"""The cache of files and listings that this user's sandboxes on one host share.

An object's name is the caller's digest, which we can't compute. Its checksum shows damage.
"""

from __future__ import annotations

import json
import os
import zlib

from .home import Home
from .host import remove_all
from .wire import PIECE_SIZE, expanded, unbatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FILE, FOLDER, LINK = "f", "d", "l"


class LackingError(Exception):
    """An object was evicted or damaged, and the caller must send it again."""


class Objects:
    """A name is the kind and the digest in hex."""

    def __init__(self, home: Home) -> None:
        self._folder = home.objects
        self._arriving = home.folder + b"/arriving"
        self._is_in_step = True
        remove_all(self._arriving)

    def put(self, body: bytes, rows: list[tuple[str, int]]) -> None:
        # Later batches are on their way when one fails, and would end the wrong object.
        if not self._is_in_step:
            raise OSError("an earlier batch has failed")
        self._is_in_step = False
        for name, size, piece in unbatched(rows, body):
            with open(self._arriving, "ab") as file:
                file.write(piece)
            if size <= 0:
                self.adopt(self._arriving, name)
        self._is_in_step = True

    def adopt(self, staged: bytes, name: str) -> None:
        place = self._place(name)
        try:
            os.rename(staged, place)
        except FileNotFoundError:
            # It may have been deleted, and its objects are as private as the files were.
            os.makedirs(self._folder, 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.rename(staged, place)

    def lacking(self, _: bytes, trees: list[str]) -> list[str]:
        """What is missing of these trees, as far as the listings that are here can tell."""
        lacking, pending, seen = [], [FOLDER + tree for tree in trees], set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            try:
                os.utime(self._place(name))  # it is in use
                if name.startswith(FOLDER):
                    pending += (row[1] + row[3] for row in self.listing(name[1:]) if row[1] != LINK)
            except (FileNotFoundError, LackingError):
                lacking.append(name)
        return lacking

    def listing(self, tree: str) -> list[list[Any]]:
        """Rows of name, kind, mode, content, size and mtime."""
        rows: list[list[Any]] = json.loads(b"".join(self.read(FOLDER + tree)))
        return rows

    def read(self, name: str) -> Iterator[bytes]:
        try:
            with open(self._place(name), "rb", buffering=0) as file:
                yield from expanded(iter(lambda: file.read(PIECE_SIZE), b""))
        except (FileNotFoundError, zlib.error):
            remove_all(self._place(name))
            raise LackingError from None

    def _place(self, name: str) -> bytes:
        return self._folder + f"/{name[1:3]}/{name}".encode()
