"""Encodes a record's observations or changes by column. The format is in docs/records.md.

A table of any length is then a few values, so a hit can read it without the msgpack library.
"""

from __future__ import annotations

from _struct import Struct

from snapcache.named_tuple import NamedTuple
from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypeVar

    # An observation or a change.
    Row = TypeVar("Row", bound=tuple[Any, ...])

# The number of a row's shape, its digest or zeros, and its last field.
OBSERVATIONS = Struct(f"<I{DIGEST_SIZE}s?")
CHANGES = Struct(f"<I{DIGEST_SIZE}sQ")
_SIGNS_OF_DAMAGE = (AttributeError, LookupError, TypeError, ValueError)


class _Shape(NamedTuple):
    """What rows have in common. Of a change, `kind` is the action and `value` the content."""

    kind: int
    mode: int | None
    value: object
    value_is_in_cell: bool


def encode_table(rows: Sequence[Row], layout: Struct) -> tuple[object, ...]:
    paths: list[bytes] = []
    shapes: list[tuple[object, ...]] = []
    shared: dict[_Shape, int] = {}
    cells = bytearray()
    for path, kind, mode, value, last in rows:
        is_digest = isinstance(value, bytes) and len(value) == DIGEST_SIZE
        shape = _Shape._make((kind, mode, None if is_digest else value, is_digest))
        number = len(shapes)
        if _may_be_shared(shape.value):
            number = shared.setdefault(shape, number)
        if number == len(shapes):
            shapes.append(tuple(shape))
        paths.append(path)
        cells += layout.pack(number, value if is_digest else b"", last)
    return b"\0".join(paths), bytes(cells), shapes


def decode_table(table: Any, layout: Struct, row: type[Row]) -> tuple[Row, ...]:
    """The rows' fields may have any type: `checked_record` looks at those from elsewhere."""
    try:
        paths, cells, shapes = _columns(table, layout)
        return _rows(paths.split(b"\0") if cells else (), layout.iter_unpack(cells), shapes, row)
    except _SIGNS_OF_DAMAGE:
        raise DamagedError("a record is malformed") from None


def first_rows_of(
    wanted: Iterable[bytes], table: Any, layout: Struct, row: type[Row]
) -> tuple[Row, ...]:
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
        return _rows(found, found.values(), shapes, row)
    except _SIGNS_OF_DAMAGE:
        raise DamagedError("a record is malformed") from None


def _columns(table: Any, layout: Struct) -> tuple[bytes, bytes, list[Any]]:
    paths, cells, shapes = table
    if len(cells) != layout.size * (paths.count(b"\0") + 1) and (paths or cells):
        raise ValueError
    return paths, cells, list(shapes)


def _rows(
    paths: Iterable[bytes], cells: Iterable[Any], shapes: list[Any], row: type[Row]
) -> tuple[Row, ...]:
    rows, make = [], tuple.__new__
    for path, (number, digest, last) in zip(paths, cells, strict=True):
        kind, mode, value, is_digest = shapes[number]
        if value and not _may_be_shared(value):
            shapes[number] = None
        rows.append(make(row, (path, kind, mode, digest if is_digest else value, last)))
    return tuple(rows)


def _may_be_shared(value: object) -> bool:
    """No long value may: a small record could then take hours to check."""
    return not value or isinstance(value, int)
