"""A sandbox on the memory backend. A named one is saved after every write."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from snapcache.forks.edits import Edit, edits_between, without_implied
from snapcache.places import Places
from snapcache.sandbox.errors import own_failures
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance, native_refusal
from snapcache.sandbox.providers.memory_tree import MemoryTree
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.tree_instance import TreeInstance, about_of
from snapcache_store.digest import Digest
from snapcache_store.packing import pack
from snapcache_store.refs import Ref
from snapcache_store.store import Store

MEMORY = "memory"


class InMemory(TreeInstance):
    """`trees` are the one that it started from, and the one that its RAM lies over."""

    traits = Traits(
        native_commands=False,
        guards_host=True,
        checks_modes=False,
        inherits_host_env=False,
        private_network=True,
    )
    root = b"/"
    storage: MemoryTree

    def __init__(
        self,
        places: Places,
        name: str | None,
        home: Home,
        about: dict[str, Any],
        trees: Sequence[Digest],
    ) -> None:
        super().__init__(places, name, home, about, trees[0])
        self._saved = trees[1]
        self.has_shell = bool(about.get("shell"))
        self.storage = MemoryTree(lambda: _data_store(places), self._saved)

    @classmethod
    def create(cls, places: Places, name: str | None, origin: Origin) -> InMemory:
        if origin.has_shell:
            from snapcache.sandbox.providers.shell.running import check_installed

            check_installed()
        about = about_of(MEMORY, origin) | {"shell": origin.has_shell}
        with new_home(places, name) as home, places.open_data() as store:
            made = cls(places, name, home, about, [origin.tree(places, store)] * 2)
            made.remember(store)
            return made

    def run(self, command: Command) -> int:
        if not self.has_shell:
            raise native_refusal(self, command.argv)
        from snapcache.sandbox.providers.shell.running import run_shell

        return run_shell(self.storage, command)

    def connect(self, port: int) -> socket.socket:
        raise ConnectionRefusedError

    def save(self, store: Store) -> Digest:
        with self.storage.lock:
            if self.storage.is_changed:
                self.load(store, self.storage.save(store))
            return self._saved

    def load(self, store: Store, tree: Digest) -> None:
        with self.storage.lock:
            self.home.remember(store, Ref(trees=(self.start, tree), note=pack(self.about)))
            self._saved = tree
            self.storage.rebase(tree)

    def remember(self, store: Store) -> None:
        with self.storage.lock:
            self.home.remember(store, Ref(trees=(self.start, self._saved), note=pack(self.about)))

    def changes(self) -> list[Edit]:
        with self.places.open_data() as store:
            before = self.start_states(store)
        return without_implied(edits_between(before, self.storage.states()))

    def fork(self, name: str | None) -> Instance:
        with new_home(self.places, name) as home, self.storage.lock:
            twin = InMemory(self.places, name, home, self.about, (self.start, self._saved))
            twin.storage = self.storage.fork()
            with self.places.open_data() as store:
                twin.remember(store)
            twin.persist()
            return twin

    def persist(self) -> None:
        if self.name and self.storage.is_changed:
            with self.places.open_data() as store:
                self.save(store)

    def release(self, *, keep: bool) -> None:
        self.home.release(keep=keep)


@contextmanager
def _data_store(places: Places) -> Iterator[Store]:
    with own_failures(), places.open_data() as store:
        yield store
