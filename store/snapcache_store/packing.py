"""msgpack, with every failure to decode turned into one typed error."""

from __future__ import annotations

import sys

from snapcache_store.errors import DamagedError
from snapcache_store.small_packing import DeclinedError, pack_small, unpack_small

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def pack(value: object) -> bytes:
    if "msgpack" not in sys.modules:
        try:
            return pack_small(value)
        except DeclinedError:
            pass
    import msgpack

    packed: bytes = msgpack.packb(value, unicode_errors="surrogateescape")
    return packed


def unpack(data: bytes) -> Any:
    """Arrays come back as tuples. The caller checks the shape."""
    if "msgpack" not in sys.modules:
        try:
            return unpack_small(data)
        except DeclinedError:
            pass
    import msgpack

    try:
        return msgpack.unpackb(data, use_list=False, unicode_errors="surrogateescape")
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise _undecodable(error) from error


def unpack_rows(data: bytes, width: int) -> Iterator[Any]:
    """An array's rows, one by one, so that the caller can refuse before much is allocated."""
    import msgpack

    unpacker = msgpack.Unpacker(
        use_list=False, max_buffer_size=len(data), max_array_len=width, max_map_len=0
    )
    try:
        unpacker.feed(data)
        for _ in range(unpacker.read_array_header()):
            yield unpacker.unpack()
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise _undecodable(error) from error
    if unpacker.tell() != len(data):
        raise DamagedError("stored data goes on past its end")


def _undecodable(error: Exception) -> DamagedError:
    return DamagedError(f"stored data can't be decoded ({type(error).__name__})")
