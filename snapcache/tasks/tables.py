"""Encodes a record's observations or changes by column. The format is in docs/records.md.

A table of any length is then a few values, so a hit can read it without the msgpack library.
"""

from __future__ import annotations

from _struct import Struct

from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    # An observation or a change.
    Row = tuple[bytes, int, Any, Any, Any]

# The number of a row's shape, and the row's last field.
OBSERVATIONS = Struct("<I?")
CHANGES = Struct("<IQ")
_DIGESTS = Struct(f"{DIGEST_SIZE}s")


def encode_table(rows: Sequence[Row], layout: Struct) -> tuple[object, ...]:
    shapes: dict[tuple[object, ...], int] = {}
    numbers, digests = bytearray(), bytearray()
    for _, kind, mode, value, last in rows:
        is_digest = isinstance(value, bytes) and len(value) == DIGEST_SIZE
        if is_digest:
            digests += value
        shape = (kind, mode, None if is_digest else value, is_digest)
        numbers += layout.pack(shapes.setdefault(shape, len(shapes)), last)
    paths = b"\0".join(row[0] for row in rows)
    return paths, bytes(numbers), bytes(digests), tuple(shapes)


def decode_table(table: Any, layout: Struct) -> tuple[Row, ...]:
    """The rows' fields may have any type: `record_check` looks at those from elsewhere."""
    try:
        paths, numbers, digests, shapes = table
        count, rest = divmod(len(numbers), layout.size)
        if rest or len(digests) % DIGEST_SIZE or paths.count(b"\0") >= max(count, 1):
            raise ValueError
        next_digest = _DIGESTS.iter_unpack(digests).__next__
        rows = []
        for path, (number, last) in zip(
            paths.split(b"\0") if numbers else (), layout.iter_unpack(numbers), strict=True
        ):
            kind, mode, value, is_digest = shapes[number]
            rows.append((path, kind, mode, next_digest()[0] if is_digest else value, last))
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
        raise DamagedError("a record is malformed") from None
    return tuple(rows)
