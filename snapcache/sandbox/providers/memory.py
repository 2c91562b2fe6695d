"""A sandbox on the memory backend. A named one is saved after every write."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from snapcache.forks.edits import Edit, edits_between, without_implied
from snapcache.forks.snapshots.catalog import SNAPSHOTS, tree_states
from snapcache.places import Places
from snapcache.sandbox.errors import NativeCommandError, own_failures
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.memory_tree import MemoryTree
from snapcache.sandbox.providers.origin import Origin
from snapcache_store.digest import Digest
from snapcache_store.packing import pack
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import measure_tree

MEMORY = "memory"


class InMemory(Instance):
    """`trees` are the one that it started from, and the one that its RAM lies over."""

    traits = Traits(native_commands=False, guards_host=True, checks_modes=False)
    root = b"/"
    storage: MemoryTree

    def __init__(
        self, places: Places, name: str | None, home: Home, trees: Sequence[Digest]
    ) -> None:
        super().__init__(places, MEMORY, name)
        self._home = home
        self._start, self._saved = trees
        self.storage = MemoryTree(lambda: _data_store(places), self._saved)

    @classmethod
    def create(cls, places: Places, name: str | None, origin: Origin) -> InMemory:
        with new_home(places, name) as home, places.open_data() as store:
            made = cls(places, name, home, [origin.tree(places, store)] * 2)
            made._remember(store)
            return made

    def run(self, command: Command) -> int:
        raise NativeCommandError(
            f"the memory backend runs only wasm programs, and {os.fsdecode(command.argv[0])} is "
            'native; use another backend, or open the sandbox with fallback="copy"'
        )

    def changes(self) -> list[Edit]:
        with self.places.open_data() as store:
            before = tree_states(store, self._start)
        return without_implied(edits_between(before, self.storage.states()))

    def snapshot(self, name: str) -> None:
        with self.storage.lock, self.places.open_data() as store:
            tree = self.storage.save(store)
            note = {"created": time.time(), "size": measure_tree(store.blobs, tree).size}
            store.refs.set(SNAPSHOTS + name.encode(), Ref(trees=[tree], note=pack(note)))

    def fork(self, name: str | None) -> Instance:
        with new_home(self.places, name) as home, self.storage.lock:
            twin = InMemory(self.places, name, home, (self._start, self._saved))
            twin.storage = self.storage.fork()
            with self.places.open_data() as store:
                twin._remember(store)
            twin.persist()
            return twin

    def persist(self) -> None:
        with self.storage.lock:
            if self.name and self.storage.is_changed:
                with self.places.open_data() as store:
                    self._saved = self.storage.save(store)
                    self._remember(store)
                self.storage.rebase(self._saved)

    def release(self, *, keep: bool) -> None:
        self._home.release(keep=keep)

    def _remember(self, store: Store) -> None:
        note = pack({"backend": MEMORY})
        self._home.remember(store, Ref(trees=(self._start, self._saved), note=note))


@contextmanager
def _data_store(places: Places) -> Iterator[Store]:
    with own_failures(), places.open_data() as store:
        yield store
