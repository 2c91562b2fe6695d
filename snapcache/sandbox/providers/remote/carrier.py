"""What carries bytes to an agent and back: all that differs between the remote providers."""

from __future__ import annotations

import os
import socket
from abc import ABC, abstractmethod
from weakref import WeakSet

from snapcache.sandbox.helper.interpreter import socket_pair

_OURS: WeakSet[socket.socket] = WeakSet()


class Carrier(ABC):
    """Once it is made, the agent is starting, and `stream` is its standard input and output."""

    stream: socket.socket
    # For messages: "the sandbox on ...".
    place: str
    # What a later carrier needs to find the same machine. It is stored.
    machine: str = ""

    @abstractmethod
    def explain(self) -> str:
        """Why the stream has ended, and what to do about it."""

    def keep(self, is_kept: bool) -> None:  # noqa: B027
        """Whether the machine is to outlast the connection, however that ends. At first, not."""

    @abstractmethod
    def close(self) -> str:
        """Waits until nothing runs there. Returns what went wrong with that, if anything."""


def lifeline() -> tuple[socket.socket, socket.socket]:
    """A pair whose second end hears of our death, even if a child that we forked lives on."""
    ours, theirs = socket_pair()
    close_in_children(ours)
    return ours, theirs


def close_in_children(end: socket.socket) -> None:
    _OURS.add(end)


def _close_ours() -> None:
    for end in list(_OURS):
        end.close()


os.register_at_fork(after_in_child=_close_ours)


def printable(said: str | bytes) -> str:
    """The last lines of what another machine said, with nothing that a terminal would obey."""
    words = said.decode(errors="replace") if isinstance(said, bytes) else said
    lines = [line.strip() for line in words.splitlines() if line.strip()][-3:]
    return "".join(c if c.isprintable() else "?" for c in " ".join(lines)[-600:]).rstrip(".")
