"""msgpack for small, plain values, because importing the library is a tenth of a hit's time.

It gives the library's very bytes, or declines. Whatever is large, unusual or malformed is the
library's to handle.
"""

from __future__ import annotations

from _struct import Struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Past this, the library is faster even with its import.
_MOST_VALUES = 4000
_DEEPEST = 16
_DOUBLE = Struct(">d")
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# For each type: the first tag that holds a size itself, how many do, and the tags with a size of
# 1, 2 and 4 bytes.
_TAGS: dict[type, tuple[int, int, tuple[int, ...]]] = {
    bytes: (0, 0, (0xC4, 0xC5, 0xC6)),
    str: (0xA0, 32, (0xD9, 0xDA, 0xDB)),
    tuple: (0x90, 16, (0, 0xDC, 0xDD)),
    dict: (0x80, 16, (0, 0xDE, 0xDF)),
}
_SIZED = {
    tag: (kind, 1 << power)
    for kind, (_, _, tags) in _TAGS.items()
    for power, tag in enumerate(tags)
    if tag
}


class DeclinedError(Exception):
    pass


def pack_small(value: object) -> bytes:
    pieces: list[bytes] = []
    try:
        _write(value, pieces, 0)
    except UnicodeError:
        raise DeclinedError from None
    return b"".join(pieces)


def unpack_small(data: bytes) -> Any:
    reader = _Reader(data)
    try:
        value = reader.read(0)
    except IndexError:
        raise DeclinedError from None
    if reader.offset != len(data):
        raise DeclinedError
    return value


def _write(value: Any, pieces: list[bytes], depth: int) -> None:
    kind = type(value)
    if depth > _DEEPEST or len(pieces) > _MOST_VALUES:
        raise DeclinedError
    if kind is bytes or kind is str:
        data = value if kind is bytes else value.encode("utf-8", "surrogateescape")
        pieces.append(_head(kind, len(data)) + data)
    elif kind is tuple or kind is list:
        pieces.append(_head(tuple, len(value)))
        for item in value:
            _write(item, pieces, depth + 1)
    elif kind is dict:
        pieces.append(_head(dict, len(value)))
        for key, item in value.items():
            _write(key, pieces, depth + 1)
            _write(item, pieces, depth + 1)
    elif kind is int:
        pieces.append(_integer(value))
    elif kind is float:
        pieces.append(b"\xcb" + _DOUBLE.pack(value))
    elif value is None or kind is bool:
        pieces.append(b"\xc0" if value is None else b"\xc3" if value else b"\xc2")
    else:
        raise DeclinedError


def _head(kind: type, size: int) -> bytes:
    first, count, tags = _TAGS[kind]
    if size < count:
        return bytes((first + size,))
    for power, tag in enumerate(tags):
        if tag and size < 1 << (8 << power):
            return bytes((tag,)) + size.to_bytes(1 << power, "big")
    raise DeclinedError


def _integer(number: int) -> bytes:
    if -32 <= number < 128:
        return bytes((number & 0xFF,))
    is_signed = number < 0
    bits = (~number).bit_length() + 1 if is_signed else number.bit_length()
    for power in range(4):
        if bits <= 8 << power:
            tag = (0xD0 if is_signed else 0xCC) + power
            return bytes((tag,)) + number.to_bytes(1 << power, "big", signed=is_signed)
    raise DeclinedError


class _Reader:
    """`offset` ends up past the end of data that is cut short."""

    __slots__ = ("_data", "_values_left", "offset")

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._values_left = _MOST_VALUES
        self.offset = 0

    def read(self, depth: int) -> Any:
        data, start = self._data, self.offset + 1
        tag, self.offset = data[start - 1], start
        kind: type
        # Short texts and digests are most of a record.
        if 0xA0 <= tag < 0xC0:
            end = self.offset = start + tag - 0xA0
            return data[start:end].decode("utf-8", "surrogateescape")
        if tag == 0xC4:
            end = self.offset = start + 1 + data[start]
            return data[start + 1 : end]
        if tag < 0x80 or tag >= 0xE0:
            return tag if tag < 0x80 else tag - 0x100
        if tag in _SIZED:
            kind, width = _SIZED[tag]
            size = int.from_bytes(self._take(width), "big")
        elif tag < 0xA0:
            kind = dict if tag < 0x90 else tuple
            size = tag - _TAGS[kind][0]
        elif tag in _CONSTANTS:
            return _CONSTANTS[tag]
        elif 0xCC <= tag <= 0xD3:
            return int.from_bytes(self._take(1 << (tag & 3)), "big", signed=tag >= 0xD0)
        elif tag == 0xCB and start + 8 <= len(data):
            return _DOUBLE.unpack(self._take(8))[0]
        else:
            raise DeclinedError
        if kind is bytes:
            return self._take(size)
        if kind is str:
            return self._take(size).decode("utf-8", "surrogateescape")
        return self._read_container(depth + 1, kind, size if kind is tuple else 2 * size)

    def _take(self, size: int) -> bytes:
        self.offset += size
        return self._data[self.offset - size : self.offset]

    def _read_container(self, depth: int, kind: type, count: int) -> Any:
        self._values_left -= count
        if depth > _DEEPEST or self._values_left < 0:
            raise DeclinedError
        items = [self.read(depth) for _ in range(count)]
        if kind is tuple:
            return tuple(items)
        if not set(map(type, items[::2])) <= {str, bytes}:
            raise DeclinedError
        return dict(zip(items[::2], items[1::2], strict=True))
