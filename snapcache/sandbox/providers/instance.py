"""An open sandbox, as each provider keeps it."""

from __future__ import annotations

import atexit
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from snapcache.errors import UsageError
from snapcache.forks.edits import Edit
from snapcache.places import Places
from snapcache.sandbox.errors import own_failures
from snapcache.sandbox.providers.contract import Command, Storage, Traits


class Instance(ABC):
    traits: Traits
    storage: Storage
    root: bytes

    def __init__(self, places: Places, backend: str, name: str | None) -> None:
        self.places = places
        self.backend = backend
        self.name = name
        self.is_closed = False
        self._users: list[int] = []
        self._due_release: Callable[[], None] | None = None
        self._owner = os.getpid()
        self._idle = threading.Condition()

    @abstractmethod
    def run(self, command: Command) -> int: ...

    @abstractmethod
    def changes(self) -> list[Edit]:
        """As `snapcache forks diff` lists them."""

    @abstractmethod
    def snapshot(self, name: str) -> None: ...

    @abstractmethod
    def fork(self, name: str | None) -> Instance: ...

    @abstractmethod
    def release(self, *, keep: bool) -> None: ...

    def persist(self) -> None:  # noqa: B027
        """Called after each operation that may have written."""

    @contextmanager
    def in_use(self, *, writes: bool = False) -> Iterator[None]:
        """Holds off `release`, after which a descriptor's number could name another file."""
        with self._idle:
            if self.is_closed:
                raise UsageError("the sandbox is closed; open or attach one")
            self._users.append(threading.get_ident())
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
                self._release_if_due()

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
                release()
