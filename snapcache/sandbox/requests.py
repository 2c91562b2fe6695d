"""What the caller and a helper process say to each other."""

from __future__ import annotations

from snapcache import errors
from snapcache.backends import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# RUN comes with a socket and the command's three streams, DISCARD with one pipe.
RUN, DISCARD = b"r", b"d"
# For a keeper.
OPEN, CHANGES, CLONE = range(3)
_DONE, _FAILED = range(2)


def name_taken(name: str) -> errors.UsageError:
    return errors.UsageError(
        f"there is a sandbox named {name} already; attach it, or remove it first"
    )


def send_answer(line: int, value: Any) -> None:
    messages.send(line, _DONE, value)


def send_failure(line: int, error: Exception) -> None:
    messages.send(line, _FAILED, (type(error).__name__, str(error)))


def answer_from(line: int) -> Any:
    """Raises a failure as the error that it was."""
    try:
        message = messages.receive(line)
    except ConnectionError:
        message = None
    if message is None:
        raise errors.SnapcacheError("a helper process of the sandbox died; see `snapcache doctor`")
    kind, payload = message
    if kind == _FAILED:
        raise getattr(errors, payload[0], errors.SnapcacheError)(payload[1])
    return payload
