"""What the caller and the agent say to each other. Both sides use this file.

A frame has a channel, a list of words in JSON, and a body. Channel 0 is the hub's. Nothing here
runs what it reads, and every size is bounded, for the caller need not trust the far side.
"""

from __future__ import annotations

import json
import struct
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

# The agent's first output. A login script may print anything before it.
GREETING = b"\0snapcache agent\0"
HUB = 0
PIECE_SIZE = 256 << 10
# How much of one stream may be on its way before the other side has taken it.
WINDOW = 1 << 20
HEARTBEAT_SECONDS = 20
# The words of one frame: enough to list about two million paths.
MAX_WORDS_SIZE = 512 << 20
# The sizes that end an object in a batch.
WHOLE, VANISHED = 0, -1

_HEADER = struct.Struct("!III")
_COMPRESS_FROM = 512


def text(data: bytes) -> str:
    """Any bytes, as a word."""
    return data.decode("latin-1")


def raw(word: str) -> bytes:
    return word.encode("latin-1")


def frame(channel: int, words: list[Any], body: bytes = b"") -> bytes:
    head = json.dumps(words, separators=(",", ":")).encode()
    if len(head) >= _COMPRESS_FROM:
        head = zlib.compress(head, 1)
    return _HEADER.pack(channel, len(head), len(body)) + head + body


def unframe(whole: bytes) -> tuple[list[Any], bytes]:
    """Raises ValueError or zlib.error."""
    end = _HEADER.size + _HEADER.unpack_from(whole)[1]
    head = whole[_HEADER.size : end]
    if not head.startswith(b"["):
        head = zlib.decompressobj().decompress(head, MAX_WORDS_SIZE)
    words = json.loads(head)
    if not (isinstance(words, list) and words):
        raise ValueError("a frame has no words")
    return words, whole[end:]


class Splitter:
    """Cuts a stream into whole frames, each with its channel."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        self._rest += data
        while len(self._rest) >= _HEADER.size:
            channel, head, body = _HEADER.unpack_from(self._rest)
            if head > MAX_WORDS_SIZE or body > 4 * PIECE_SIZE:
                raise ValueError("a frame is too large")
            size = _HEADER.size + head + body
            if len(self._rest) < size:
                return
            whole = bytes(self._rest[:size])
            del self._rest[:size]
            yield channel, whole


def compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """An object, as it travels and as the far side keeps it. The format has a checksum."""
    packer = zlib.compressobj(2, wbits=31)
    for piece in pieces:
        yield packer.compress(piece)
    yield packer.flush()


def expanded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Raises zlib.error, at the latest at the end, if the object is damaged or cut short."""
    unpacker = zlib.decompressobj(31)
    for piece in pieces:
        while piece and not unpacker.unused_data:
            yield unpacker.decompress(piece, PIECE_SIZE)
            piece = unpacker.unconsumed_tail
    yield unpacker.flush()
    if unpacker.unused_data or not unpacker.eof:
        raise zlib.error("an object has the wrong length")


def batches(
    objects: Iterable[tuple[str, Iterable[bytes] | None]],
) -> Iterator[tuple[list[tuple[str, int]], bytes]]:
    """Each is the names and sizes of some pieces, and those pieces. None stands for `VANISHED`."""
    rows: list[tuple[str, int]] = []
    body = bytearray()
    for name, pieces in objects:
        for piece in pieces or ():
            for start in range(0, len(piece), PIECE_SIZE):
                part = piece[start : start + PIECE_SIZE]
                rows.append((name, len(part)))
                body += part
                if len(body) >= PIECE_SIZE:
                    yield rows, bytes(body)
                    rows, body = [], bytearray()
        rows.append((name, VANISHED if pieces is None else WHOLE))
    if rows:
        yield rows, bytes(body)


def unbatched(rows: Iterable[tuple[str, int]], body: bytes) -> Iterator[tuple[str, int, bytes]]:
    start = 0
    for name, size in rows:
        end = start + max(size, 0)
        yield name, size, body[start:end]
        start = end
