"""What our own providers are asked beyond a `Command`. Others pass it on to `Backend.run`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from snapcache.sandbox.providers.contract import Command


class Controls(Protocol):
    """A running command's. Any thread may call them, also after its end."""

    def write(self, data: bytes) -> None:
        """To its stdin, waiting for room. Raises BrokenPipeError once it has ended."""

    def end_input(self) -> None: ...

    def send_signal(self, number: int) -> None: ...

    def kill(self) -> None:
        """With all its descendants, even if it has ended itself."""

    def resize(self, rows: int, columns: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Session:
    """Of a command that was spawned. `run` returns once its descendants and its output have ended.

    `should_stop` still holds. A backend that is not `interactive` ignores all this.
    """

    # Its rows and columns. A terminal is all three streams, and its output is emitted as stream 1.
    terminal: tuple[int, int] | None
    # Whether the input goes on through `write`. If not, it is the command's `stdin`.
    has_open_input: bool
    # Call it once, as soon as the controls work.
    started: Callable[[Controls], None]
    # Call it with the status as soon as the command itself has ended.
    exited: Callable[[int], None]
    # Read no more of a stream while this is false. `emit` would then wait, and so hide an exit.
    has_room: Callable[[int], bool]


@dataclass(frozen=True, kw_only=True)
class Request(Command):
    # Variables to take from those that a remote host gives its commands.
    unset: Sequence[bytes] = ()
    session: Session | None = None
    # With it, the command is to be cached. It takes the outcome and the reason.
    on_cached: Callable[[str, str], None] | None = None


def request_of(command: Command) -> Request:
    return command if isinstance(command, Request) else Request(**vars(command))
