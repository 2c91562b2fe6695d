"""Lets a value be searched for later, when it is no longer known.

Saving a snapshot must not read every file, so it keeps a mark of each secret that is set. A mark's
`shadow` has one salted bit for each of the value's first bytes, and shows where the value may
stand; its digest then decides. As from any digest, a weak password can be guessed from a mark, so
marks never leave the store.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from blake3 import blake3

_SHADOW_SIZE = 16
_DIGEST_SIZE = 8
_SALT_SIZE = 32
_LOWEST_BIT = bytes(number & 1 for number in range(256))


class Mark(NamedTuple):
    name: bytes
    salt: bytes
    size: int
    shadow: bytes
    digest: bytes
    # The credential file that the value is from, if it is no variable's.
    file: bytes = b""

    def is_of(self, text: bytes) -> bool:
        return _digest(self.salt, text) == self.digest

    def place_in(self, data: bytes) -> int:
        """As `bytes.find`."""
        shadows, at = data.translate(_table(self.salt)), -1
        while (at := shadows.find(self.shadow, at + 1)) >= 0:
            if self.is_of(data[at : at + self.size]):
                break
        return at


def mark_of(name: bytes, text: bytes, file: bytes = b"") -> Mark:
    start = text[:_SHADOW_SIZE]
    while True:
        shadow = start.translate(_table(salt := os.urandom(_SALT_SIZE)))
        # A shadow of equal bits would fit at every byte of a run of zeros.
        if len(set(shadow)) > 1 or len(set(start)) == 1:
            return Mark(name, salt, len(text), shadow, _digest(salt, text), file)


def marks_in(rows: object) -> list[Mark]:
    """Whatever is no mark is passed over."""
    marks = []
    for row in rows if isinstance(rows, tuple) else ():
        match row:
            case (bytes(), bytes(salt), int(), bytes(), bytes(), bytes()) if (
                len(salt) == _SALT_SIZE
            ):
                marks.append(Mark(*row))
    return marks


def _table(salt: bytes) -> bytes:
    return blake3(key=salt).digest(256).translate(_LOWEST_BIT)


def _digest(salt: bytes, text: bytes) -> bytes:
    return blake3(text, key=salt).digest(_DIGEST_SIZE)
