"""Messages between snapcache, the supervisor and its workers."""

from __future__ import annotations

import marshal
import os

from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ENTERED, UNAVAILABLE, DENIED, STARTED, REQUEST, EXITED, TOUCHES, TRACE, SUBTASKS, DONE = range(10)
FAILED = 10


def send(pipe: int, kind: int, payload: Any = None) -> None:
    body = marshal.dumps((kind, payload))
    try:
        write_all(pipe, len(body).to_bytes(8, "little") + body)
    except BrokenPipeError:
        pass  # the other side was killed


def receive(pipe: int) -> tuple[int, Any] | None:
    """None once the other side has gone."""
    header = _read(pipe, 8)
    body = header and _read(pipe, int.from_bytes(header, "little"))
    return marshal.loads(body) if body else None


def _read(pipe: int, size: int) -> bytes:
    pieces = []
    while size:
        piece = os.read(pipe, min(size, 1 << 16))
        if not piece:
            return b""
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
