"""msgpack, with every failure to decode turned into one typed error."""

from __future__ import annotations

import msgpack

from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogateescape")
    return packed


def unpack(data: bytes) -> Any:
    """Arrays come back as tuples. The caller checks the shape."""
    try:
        return msgpack.unpackb(data, use_list=False, unicode_errors="surrogateescape")
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise DamagedError(f"stored data can't be decoded ({type(error).__name__})") from error
