"""What `Remote` needs of each kind of remote."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

PIECE_SIZE = 128 << 10


class Head(NamedTuple):
    size: int
    # In seconds since 1970, or 0 if the remote does not tell.
    written: float


class Transport(Protocol):
    """Any thread may call it. Each call makes one try, and may raise RemoteError or never end."""

    def get(self, key: str, limit: int, start: int | None) -> Iterator[bytes]:
        """A whole object of at most `limit` bytes, or up to that many from `start`, in pieces."""

    def head(self, key: str) -> Head:
        """Raises MissingError, as `get` does."""

    def put(self, key: str, data: bytes) -> None: ...

    def pages(self, folder: str, limit: int) -> Iterator[list[tuple[str, int]]]:
        """Keys with their sizes, in any order. Those after the first `limit` may be left out."""
