"""What the service needs of the place where it keeps objects."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import NamedTuple, Protocol

# Each client's transfer holds about this much memory.
PIECE_SIZE = 256 << 10


class StorageError(Exception):
    """The message is for the operator's log."""


class Reading(NamedTuple):
    """`pieces` are the bytes from `start` to `end` of an object of `size`. Close them."""

    size: int
    start: int
    end: int
    pieces: AsyncGenerator[bytes]


class Usage(NamedTuple):
    """Bytes by the first part of their keys. A count that is not whole was stopped early."""

    sizes: Mapping[str, int]
    is_whole: bool = True


class Storage(Protocol):
    """Keys are relative paths that the routes have checked. Any method may raise StorageError."""

    async def check(self) -> None:
        """Return if the storage answers."""

    async def size(self, key: str) -> int | None: ...

    async def read(self, key: str, start: int = 0, end: int | None = None) -> Reading | None:
        """`end` is cut to the size. A `start` past the size gives no pieces."""

    async def write(self, key: str, pieces: AsyncIterator[bytes]) -> None:
        """All or nothing: if `pieces` raises, the earlier object stays."""

    async def delete(self, key: str) -> None: ...

    async def listing(self, folder: str, limit: int) -> dict[str, int]:
        """The first keys at any depth below a folder, by name, with their sizes."""

    async def usage(self) -> Usage:
        """For a bucket this lists every object, which is slow and costs money."""
