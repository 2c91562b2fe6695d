"""What the relay needs of a cloud: one machine, and one process on it that speaks text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from snapcache.sandbox.providers.remote.options import Options

# All machines share one client, and each holds a connection for its output.
MOST_CONNECTIONS = 4096


class GoneError(Exception):
    """The cloud does not know the machine."""


class Machine(ABC):
    """`label` is unique. `id` is empty until the cloud has said it. Methods raise the SDK's errors.

    Unless it is extended, the cloud stops the machine after `stop_after` seconds.
    """

    # The variables that hold the credentials, for messages.
    credentials: ClassVar[str]

    def __init__(self, options: Options, label: str, id: str) -> None:
        self.options = options
        self.label = label
        self.id = id
        self.stop_after = int(options["stop_after"])

    @abstractmethod
    def create(self, *, is_persistent: bool) -> None: ...

    @abstractmethod
    def wake(self) -> None:
        """In whatever state it is. Raises GoneError."""

    @abstractmethod
    def extend(self) -> None:
        """So that it stops `stop_after` seconds from now."""

    @abstractmethod
    def stop(self) -> None:
        """Also after a `wake` that failed. One that is stopped or gone is no error."""

    @abstractmethod
    def destroy(self) -> None:
        """Also after a `create` whose answer was lost. One that is gone is no error."""

    @abstractmethod
    def start_process(self, argv: list[str]) -> None: ...

    @abstractmethod
    def write(self, data: bytes) -> None:
        """To its stdin. Some of it may arrive twice."""

    @abstractmethod
    def end_input(self) -> None: ...

    @abstractmethod
    def output(self) -> Iterator[bytes]:
        """Both streams, until the process has ended."""
