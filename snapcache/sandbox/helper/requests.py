"""What the caller and a helper process say to each other."""

from __future__ import annotations

import os
import socket
from typing import Any

from snapcache import errors
from snapcache.process import messages

# For a helper. RUN comes with a socket and the command's three streams, RUN_CACHED also with a pipe
# for the outcome, DISCARD with one pipe, and SOCKET with a socket for the answer.
RUN, RUN_CACHED, DISCARD, SOCKET = b"r", b"c", b"d", b"s"
# From a runner, and for one.
IDLE, KILL = b"i", b"\0"
# For a keeper. The payload names a method.
CALL = b"m"
_DONE, _FAILED, _UNSETTLED = range(3)
_DIED = "a helper process of the sandbox died; if that lasts, close it and open it again"


def name_taken(name: str) -> errors.UsageError:
    return errors.UsageError(
        f"there is a sandbox named {name} already; attach it, or remove it first"
    )


def send_request(connection: socket.socket, request: bytes, descriptors: list[int]) -> None:
    """It is one byte, so threads need no lock."""
    try:
        socket.send_fds(connection, [request], descriptors)
    except OSError as error:
        raise errors.SnapcacheError(_DIED) from error


def next_request(connection: socket.socket) -> tuple[bytes, list[int]]:
    """Empty once the caller has gone."""
    request, descriptors, _, _ = socket.recv_fds(connection, 1, 5)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return request, descriptors


def send_payload(line: int, value: Any) -> None:
    messages.send(line, _DONE, value)


def send_failure(line: int, error: Exception) -> None:
    if isinstance(error, errors.UnsettledError):
        messages.send(line, _UNSETTLED, (str(error), list(error.paths)))
    else:
        messages.send(line, _FAILED, (type(error).__name__, str(error)))


def payload_from(line: int) -> Any:
    """Raises a failure as the error that it was."""
    try:
        message = messages.receive(line)
    except ConnectionError:
        message = None
    if message is None:
        raise errors.SnapcacheError(_DIED)
    kind, payload = message
    if kind == _UNSETTLED:
        raise errors.UnsettledError(*payload)
    if kind == _FAILED:
        raise getattr(errors, payload[0], errors.SnapcacheError)(payload[1])
    return payload
