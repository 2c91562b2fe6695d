"""The output of a spawned command, between its arrival and its reader."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import Self

# With so much unread, the command waits, as on a full pipe.
MAX_UNREAD = 8 << 20
# Smaller chunks are joined, so that their number is bounded too.
_SMALL = 4096
_POLL_SECONDS = 0.02


class Output:
    """Iterate over it for chunks of bytes as they come."""

    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._size = 0
        self._has_ended = False
        self._changed = threading.Condition()
        self._wakers: set[Callable[[], None]] = set()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        with self._changed:
            self._changed.wait_for(self._is_ready)
            if chunk := self._take():
                return chunk
        raise StopIteration

    def read(self) -> bytes:
        """All the rest, once it has ended."""
        return b"".join(self)

    def _is_ready(self) -> bool:
        return bool(self._chunks) or self._has_ended

    def _take(self) -> bytes | None:
        """Empty at the end; None if nothing is there yet."""
        with self._changed:
            if not self._chunks:
                return b"" if self._has_ended else None
            self._size -= len(self._chunks[0])
            self._changed.notify_all()
            return self._chunks.popleft()

    def _has_room(self) -> bool:
        return self._size < MAX_UNREAD

    def _add(self, data: bytes, should_stop: Callable[[], bool]) -> None:
        """Waits only for a provider that has not asked for room. What a stop leaves is dropped."""
        with self._changed:
            while self._size >= 2 * MAX_UNREAD:
                if should_stop():
                    return
                self._changed.wait(_POLL_SECONDS)
            if data and not self._has_ended:
                self._size += len(data)
                is_small = self._chunks and len(self._chunks[-1]) < _SMALL
                self._chunks.append(self._chunks.pop() + data if is_small else data)
                self._wake()

    def _end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._wake()

    def _wake(self) -> None:
        self._changed.notify_all()
        for waker in list(self._wakers):
            waker()
