"""A stream of bytes as lines of text, for a cloud's API. Both sides use this file.

Each line states its place in the stream. So a write whose answer was lost can be sent again, and
other output between the lines, such as a merged stderr, does no harm.
"""

from __future__ import annotations

import binascii

_MARK = b"@snapcache"
_LINE_SIZE = 48 << 10
_NOISE_SIZE = 2000


class Encoder:
    def __init__(self) -> None:
        self._offset = 0

    def encode(self, data: bytes) -> bytes:
        # The first newline ends what an interrupted write may have left.
        lines = [b"\n"]
        for start in range(0, len(data), _LINE_SIZE):
            letters = binascii.b2a_base64(data[start : start + _LINE_SIZE], newline=False)
            lines.append(b"%b %d %b .\n" % (_MARK, self._offset + start, letters))
        self._offset += len(data)
        return b"".join(lines)


class Decoder:
    """`noise` is the end of all that was no line of ours."""

    def __init__(self) -> None:
        self.noise = b""
        self._offset = 0
        self._rest = b""

    def decode(self, text: bytes) -> bytes:
        """Raises ValueError if a line is missing."""
        *lines, self._rest = (self._rest + text).split(b"\n")
        if len(self._rest) > 2 * _LINE_SIZE:
            lines.append(self._rest)
            self._rest = b""
        return b"".join(map(self._decode_line, filter(None, lines)))

    def _decode_line(self, line: bytes) -> bytes:
        words = line.split(b" ")
        if len(words) != 4 or words[0] != _MARK or words[3] != b".":
            if not line.startswith(_MARK):
                self.noise = (self.noise + line + b"\n")[-_NOISE_SIZE:]
            return b""
        if int(words[1]) > self._offset:
            raise ValueError("a part of the stream was lost")
        data = binascii.a2b_base64(words[2])[self._offset - int(words[1]) :]
        self._offset += len(data)
        return data
