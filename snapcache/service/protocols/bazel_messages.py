"""Finds the blobs that a message of Bazel's remote execution API names.

A tree of outputs can be as large as any blob, and protobuf's library takes only whole messages.
This reads the wire format piece by piece, and holds no more than a piece.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    """What a blob, or a part of a message, holds."""

    FILE = auto()
    ACTION_RESULT = auto()
    OUTPUT_FILE = auto()
    OUTPUT_DIRECTORY = auto()
    TREE = auto()
    DIRECTORY = auto()
    DIRECTORY_IN_TREE = auto()
    FILE_NODE = auto()
    DIRECTORY_NODE = auto()


class Blob(NamedTuple):
    digest: str
    size: int
    kind: Kind


class MalformedError(Exception):
    """The bytes are no message of that kind."""


# By the field numbers of remote_execution.proto: the fields that hold another message, and those
# that hold a blob's digest. A tree has its subdirectories within itself, not as blobs.
_PARTS = {
    (Kind.ACTION_RESULT, 2): Kind.OUTPUT_FILE,
    (Kind.ACTION_RESULT, 3): Kind.OUTPUT_DIRECTORY,
    (Kind.TREE, 1): Kind.DIRECTORY_IN_TREE,
    (Kind.TREE, 2): Kind.DIRECTORY_IN_TREE,
    (Kind.DIRECTORY_IN_TREE, 1): Kind.FILE_NODE,
    (Kind.DIRECTORY, 1): Kind.FILE_NODE,
    (Kind.DIRECTORY, 2): Kind.DIRECTORY_NODE,
}
_DIGESTS = {
    (Kind.ACTION_RESULT, 6): Kind.FILE,  # stdout
    (Kind.ACTION_RESULT, 8): Kind.FILE,  # stderr
    (Kind.OUTPUT_FILE, 2): Kind.FILE,
    (Kind.OUTPUT_DIRECTORY, 3): Kind.TREE,
    (Kind.OUTPUT_DIRECTORY, 5): Kind.DIRECTORY,
    (Kind.FILE_NODE, 2): Kind.FILE,
    (Kind.DIRECTORY_NODE, 2): Kind.DIRECTORY,
}
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
# More than a field's tag and length, with a digest after them.
_LOOKAHEAD = 128
# Its hash, and then its size unless that is 0: the order in which every encoder writes them.
_DIGEST = re.compile(rb"\x0a\x40([0-9a-f]{64})(?:\x10([\x80-\xff]{0,9}[\x00-\x7f]))?")


class Scanner:
    """Takes the pieces of one message of `size` bytes, in order."""

    def __init__(self, kind: Kind, size: int) -> None:
        self.has_found = False
        self._size = size
        self._open = [(kind, size)]  # the messages around the next field, with their ends
        self._next = 0  # the offset of that field, which may lie in a later piece
        self._fed = 0
        self._rest = b""

    def feed(self, piece: bytes) -> Iterator[Blob]:
        data = self._rest + piece
        self._fed += len(piece)
        base = self._fed - len(data)
        until = self._size if self._fed >= self._size else self._fed - _LOOKAHEAD
        while self._next < until:
            while self._next == self._open[-1][1]:
                self._open.pop()
            kind, limit = self._open[-1]
            number, is_delimited, start, end = _field(data, self._next - base)
            if base + end > limit:
                raise MalformedError
            self._next = base + end
            if is_delimited and (part := _PARTS.get((kind, number))):
                self._open.append((part, base + end))
                self._next = base + start
            elif is_delimited and end > start and (content := _DIGESTS.get((kind, number))):
                if not (digest := _DIGEST.fullmatch(data, start, end)) or end > len(data):
                    raise MalformedError
                self.has_found = True
                yield Blob(digest[1].decode(), _varint(digest[2] or b"\0", 0)[0], content)
        self._rest = data[self._next - base :]


def _field(data: bytes, at: int) -> tuple[int, bool, int, int]:
    """Its number, whether it has a length, and where its value starts and ends."""
    tag, start = _varint(data, at)
    number, wire_type = divmod(tag, 8)
    if number and wire_type == _DELIMITED:
        length, start = _varint(data, start)
        return number, True, start, start + length
    if number and wire_type == _VARINT:
        return number, False, start, _varint(data, start)[1]
    if number and wire_type in _FIXED_SIZES:
        return number, False, start, start + _FIXED_SIZES[wire_type]
    raise MalformedError


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise MalformedError
