"""A sandbox on another machine. A subclass gives its options, and a carrier to reach it by."""

from __future__ import annotations

import os
import socket
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, Self

from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.places import Places
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.remote.agent.wire import raw, text
from snapcache.sandbox.providers.remote.carrier import Carrier
from snapcache.sandbox.providers.remote.link import Link
from snapcache.sandbox.providers.remote.options import Options, bad_option, settled
from snapcache.sandbox.providers.remote.storage import RemoteStorage
from snapcache.sandbox.providers.remote.streams import Tunnel, run_command
from snapcache.sandbox.providers.remote.transfer import Transfer
from snapcache.sandbox.providers.request import request_of
from snapcache.sandbox.providers.tree_instance import TreeInstance, about_of
from snapcache_store.digest import Digest
from snapcache_store.packing import unpack
from snapcache_store.refs import Ref
from snapcache_store.store import Store

COMMON_DEFAULTS = {"folder": "~/.snapcache-remote", "python": "python3"}


class Remote(TreeInstance):
    """Beside the usual, `about` has the "options", a random "label", and the "machine".

    The far side removes a sandbox when its connection ends, until it is told to keep it. That is
    the last step of making a named one, so no failure and no kill leaves one that has no name here.
    """

    traits = Traits(
        guards_host=True, inherits_host_env=False, interactive=True, private_network=True
    )
    is_remote = True
    defaults: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        places: Places,
        name: str | None,
        home: Home,
        about: dict[str, Any],
        start: Digest,
        link: Link,
    ) -> None:
        super().__init__(places, name, home, about, start)
        self.storage = RemoteStorage(link)
        self._link = link
        self._transfer = Transfer(link)
        self._tunnels: list[Tunnel] = []
        self._tunnels_lock = threading.Lock()

    @classmethod
    @abstractmethod
    def checked(cls, backend: str, options: Options) -> Options:
        """As they are to be stored."""

    @classmethod
    @abstractmethod
    def reach(cls, about: dict[str, Any], home: Home, *, is_named: bool) -> Link:
        """To a new machine, unless `about` names one. If it fails, nothing is left running."""

    @classmethod
    @abstractmethod
    def free(cls, about: dict[str, Any], home: Home) -> None: ...

    @classmethod
    def create(cls, places: Places, backend: str, name: str | None, origin: Origin) -> Self:
        options = settled(backend, cls.defaults, origin.options)
        for needed in COMMON_DEFAULTS:
            if not options[needed] or options[needed].startswith("-"):
                raise bad_option(backend, needed, "must be a path on the far side")
        about = about_of(backend, origin) | {"options": cls.checked(backend, options)}
        return cls._make(places, name, about, lambda store: (origin.tree(places, store),) * 2)

    @classmethod
    def wake(cls, places: Places, name: str, home: Home, ref: Ref) -> Self:
        about = unpack(ref.note)
        link = cls.reach(about, home, is_named=True)
        try:
            woken = cls(places, name, home, about, ref.trees[0], link)
            woken._enter("wake")
        except BaseException:
            link.close()
            raise
        return woken

    @classmethod
    def destroy(cls, places: Places, name: str, home: Home, ref: Ref) -> None:
        cls.free(unpack(ref.note), home)

    def run(self, command: Command) -> int:
        return run_command(self._link, request_of(command))

    def connect(self, port: int) -> socket.socket:
        try:
            tunnel = Tunnel(self._link, port)
        except SnapcacheError as error:
            raise ConnectionAbortedError(str(error)) from None
        with self._tunnels_lock:
            self._tunnels = [*(other for other in self._tunnels if other.is_open), tunnel]
        return tunnel.socket

    def save(self, store: Store) -> Digest:
        return self._transfer.save(store)

    def load(self, store: Store, tree: Digest) -> None:
        self._transfer.load(store, tree)

    def fork(self, name: str | None) -> Self:
        return self._make(self.places, name, self.about, lambda s: (self.start, self.save(s)))

    def release(self, *, keep: bool) -> None:
        with ExitStack() as ending:
            ending.callback(self.home.release, keep=keep)
            ending.callback(self._disconnect)
            for tunnel in self._tunnels:
                tunnel.close()
            if self.name and not keep:
                keep_there(self._link, is_kept=False)

    @classmethod
    def _make(
        cls,
        places: Places,
        name: str | None,
        about: dict[str, Any],
        trees: Callable[[Store], tuple[Digest, Digest]],
    ) -> Self:
        """`trees` gives the one that changes count from, and the one to begin with."""
        about = about | {"label": "snapcache-" + os.urandom(12).hex(), "machine": ""}
        with new_home(places, name) as home, places.open_data() as store:
            start, files = trees(store)
            link = cls.reach(about, home, is_named=name is not None)
            try:
                about["machine"] = link.carrier.machine
                made = cls(places, name, home, about, start, link)
                made._enter("create")
                made.load(store, files)
                made.remember(store)
                if name:
                    keep_there(link, is_kept=True)
            except BaseException:
                link.close()
                raise
            return made

    def _enter(self, verb: str) -> None:
        place = self._link.carrier.place
        try:
            self.root = enter_home(self._link, verb, self.about)
        except OSError as error:
            if verb == "wake" and isinstance(error, FileNotFoundError):
                raise SnapcacheError(
                    f"the files of the sandbox {self.name} are gone from {place}; remove it"
                ) from None
            raise SnapcacheError(
                f"{self.about['options']['folder']} on {place} can't be used ({error.strerror}); "
                "mend that, or name another with the option `folder`"
            ) from None
        if self.has_private_network:
            try:
                self._link.hub.call("isolate")
            except OSError as error:
                raise UnavailableError(
                    f"a private network can't be made on {place} ({error.strerror}); "
                    "allow user namespaces there, or share its network"
                ) from None

    def _disconnect(self) -> None:
        was_broken = self._link.is_broken
        # Whoever used a broken link has been told, and the far side ends it by itself.
        if (trouble := self._link.close()) and not was_broken:
            place = self._link.carrier.place
            raise SnapcacheError(f"the sandbox on {place} did not end cleanly: {trouble}")


def started(carrier: Carrier) -> Link:
    link = Link(carrier)
    try:
        link.start()
    except BaseException:
        link.close()
        raise
    return link


def enter_home(link: Link, verb: str, about: dict[str, Any]) -> bytes:
    """Returns the sandbox's root."""
    return raw(link.hub.call(verb, text(about["options"]["folder"].encode()), about["label"]))


def keep_there(link: Link, *, is_kept: bool) -> None:
    link.hub.call("keep", is_kept)
    link.carrier.keep(is_kept)
