"""Encodes a record's observations or changes by column. The format is in docs/records.md.

A table of any length is then a few values, so a hit can read it without the msgpack library.
"""

from __future__ import annotations

from _struct import Struct

from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    # An observation or a change.
    Row = tuple[bytes, int, Any, Any, Any]
    # What rows have in common: kind, mode, value, and whether the value is the row's digest.
    Shape = tuple[int, Any, Any, bool]

# The number of a row's shape, its digest or zeros, and its last field.
OBSERVATIONS = Struct(f"<I{DIGEST_SIZE}s?")
CHANGES = Struct(f"<I{DIGEST_SIZE}sQ")
_SIGNS_OF_DAMAGE = (AttributeError, LookupError, TypeError, ValueError)


def encode_table(rows: Sequence[Row], layout: Struct) -> tuple[object, ...]:
    shapes: list[Shape] = []
    shared: dict[Shape, int] = {}
    cells = bytearray()
    for _, kind, mode, value, last in rows:
        is_digest = isinstance(value, bytes) and len(value) == DIGEST_SIZE
        shape = (kind, mode, None if is_digest else value, is_digest)
        number = shared.setdefault(shape, len(shapes)) if _may_be_shared(shape[2]) else len(shapes)
        if number == len(shapes):
            shapes.append(shape)
        cells += layout.pack(number, value if is_digest else b"", last)
    return b"\0".join([row[0] for row in rows]), bytes(cells), shapes


def decode_table(table: Any, layout: Struct) -> tuple[Row, ...]:
    """The rows' fields may have any type: `record_check` looks at those from elsewhere."""
    try:
        paths, cells, shapes = _columns(table, layout)
        return _rows(paths.split(b"\0") if cells else (), layout.iter_unpack(cells), shapes)
    except _SIGNS_OF_DAMAGE:
        raise DamagedError("a record is malformed") from None


def first_rows_of(wanted: Iterable[bytes], table: Any, layout: Struct) -> tuple[Row, ...]:
    """The first row of each of these paths that has one. No others are decoded."""
    try:
        paths, cells, shapes = _columns(table, layout)
        framed = b"\0%s\0" % paths
        places = {path: framed.find(b"\0%s\0" % path) for path in wanted}
        found = {
            path: layout.unpack_from(cells, framed.count(0, 0, place) * layout.size)
            for path, place in places.items()
            if place >= 0
        }
        return _rows(found, found.values(), shapes)
    except _SIGNS_OF_DAMAGE:
        raise DamagedError("a record is malformed") from None


def _columns(table: Any, layout: Struct) -> tuple[bytes, bytes, list[Any]]:
    paths, cells, shapes = table
    if len(cells) != layout.size * (paths.count(b"\0") + 1) and (paths or cells):
        raise ValueError
    return paths, cells, list(shapes)


def _rows(paths: Iterable[bytes], cells: Iterable[Any], shapes: list[Any]) -> tuple[Row, ...]:
    rows = []
    for path, (number, digest, last) in zip(paths, cells, strict=True):
        kind, mode, value, is_digest = shapes[number]
        if value and not _may_be_shared(value):
            shapes[number] = None
        rows.append((path, kind, mode, digest if is_digest else value, last))
    return tuple(rows)


def _may_be_shared(value: object) -> bool:
    """No long value may: a small record could then take hours to check."""
    return not value or isinstance(value, int)
