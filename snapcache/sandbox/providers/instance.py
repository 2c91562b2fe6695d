"""An open sandbox, as each provider keeps it."""

from __future__ import annotations

import atexit
import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from snapcache.errors import UsageError
from snapcache.forks.edits import Edit
from snapcache.places import Places
from snapcache.sandbox.errors import NativeCommandError, own_failures
from snapcache.sandbox.providers.contract import Command, Storage, Traits


class Original(NamedTuple):
    is_link: bool
    mode: int
    content: bytes


class Instance(ABC):
    traits: Traits
    storage: Storage
    root: bytes
    has_private_network = False
    # Whether the caller reaches its ports only through `connect`, even on a shared network.
    is_remote = False
    # Whether `run` takes shell lines although it has no `native_commands`.
    has_shell = False

    def __init__(self, places: Places, backend: str, name: str | None) -> None:
        self.places = places
        self.backend = backend
        self.name = name
        self.is_closed = False
        # What went wrong while it was made, and was no reason to give up.
        self.warnings: list[str] = []
        # Each name and value that a command was given in `env`. A snapshot may hold one.
        self.given_variables: set[tuple[bytes, bytes]] = set()
        # Closed before `release`.
        self.attachments = ExitStack()
        self._users: list[int] = []
        self._file_users = 0
        self._is_reserved = False
        self._due_release: Callable[[], None] | None = None
        self._owner = os.getpid()
        self._idle = threading.Condition()

    @abstractmethod
    def run(self, command: Command) -> int: ...

    @abstractmethod
    def changes(self) -> list[Edit]:
        """As `snapcache forks diff` lists them."""

    @abstractmethod
    def originals(self, paths: Sequence[bytes]) -> dict[bytes, Original]:
        """What `changes` compares these with, for those that were a file or a link."""

    @abstractmethod
    def checkpoint(self) -> str: ...

    @abstractmethod
    def restore(self, mark: str) -> None: ...

    @abstractmethod
    def apply(self, warn: Callable[[str], None]) -> None:
        """Raises as `write_back` does."""

    @abstractmethod
    def connect(self, port: int) -> socket.socket:
        """To that port of its loopback, by IPv4 or else IPv6. Raises OSError if none listens."""

    @abstractmethod
    def snapshot(self, name: str) -> None: ...

    @abstractmethod
    def fork(self, name: str | None) -> Instance: ...

    @abstractmethod
    def release(self, *, keep: bool) -> None: ...

    def persist(self) -> None:  # noqa: B027
        """Called after each operation that may have written."""

    @contextmanager
    def in_use(self, *, writes: bool = False, uses_files: bool = True) -> Iterator[None]:
        """Holds off `release`, after which a descriptor's number could name another file."""
        with self._idle:
            while uses_files and self._is_reserved:
                self._idle.wait()
            if self.is_closed:
                raise UsageError("the sandbox is closed; open or attach one")
            self._users.append(threading.get_ident())
            self._file_users += uses_files
        try:
            try:
                yield
            finally:
                if writes:
                    with own_failures():
                        self.persist()
        finally:
            with self._idle:
                self._users.remove(threading.get_ident())
                self._file_users -= uses_files
                self._release_if_due()

    @contextmanager
    def reserved(self) -> Iterator[bool]:
        """Gives whether nobody uses the storage or runs a command. If so, nobody can meanwhile."""
        with self._idle:
            while self._is_reserved:
                self._idle.wait()
            self._is_reserved = is_ours = not self._file_users
        try:
            yield is_ours
        finally:
            if is_ours:
                with self._idle:
                    self._is_reserved = False
                    self._idle.notify_all()

    def close(self, *, keep: bool) -> None:
        atexit.unregister(self._close_if_owned)
        with self._idle:
            if not self.is_closed:
                self.is_closed, self._due_release = True, partial(self.release, keep=keep)
            self._release_if_due()
            # A signal handler would wait for the very call that it has interrupted.
            if threading.get_ident() not in self._users:
                self._idle.wait_for(lambda: not self._users)

    def close_at_exit(self) -> None:
        atexit.register(self._close_if_owned)

    def _close_if_owned(self) -> None:
        """Not in a child that the caller has forked."""
        if os.getpid() == self._owner:
            self.close(keep=self.name is not None)

    def _release_if_due(self) -> None:
        if not self._users and (release := self._due_release):
            self._due_release = None
            self._idle.notify_all()
            with own_failures():
                try:
                    self.attachments.close()
                finally:
                    release()


def native_refusal(instance: Instance, argv: Sequence[bytes]) -> NativeCommandError:
    shell = "shell=True or " * (instance.backend == "memory")
    return NativeCommandError(
        f"the {instance.backend} backend runs only wasm programs, and {os.fsdecode(argv[0])} is "
        f'native; use another backend, or open the sandbox with {shell}fallback="copy"'
    )
