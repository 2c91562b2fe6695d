"""A sandbox that is no fork. Given a way to and from trees, it has changes, checkpoints and all."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from snapcache.errors import SnapcacheError, UnsettledError
from snapcache.forks.checkpoints.applying import SetUp, apply_tree, set_up_between
from snapcache.forks.checkpoints.deltas import edits_in, entries_at, pairs_between
from snapcache.forks.edits import Edit
from snapcache.forks.snapshots import catalog
from snapcache.places import Places
from snapcache.sandbox.errors import no_folder_to_apply_to
from snapcache.sandbox.providers.home import Home
from snapcache.sandbox.providers.instance import Instance, Original
from snapcache.sandbox.providers.origin import Origin
from snapcache_store.digest import Digest
from snapcache_store.packing import pack
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import FOLDER, LINK


class TreeInstance(Instance):
    """`start` is the tree that changes count from. `about` is stored, so it holds no secret."""

    # The keys that `open_sandbox(options=...)` may have.
    option_names: ClassVar[Collection[str]] = ()

    def __init__(
        self, places: Places, name: str | None, home: Home, about: dict[str, Any], start: Digest
    ) -> None:
        super().__init__(places, about["backend"], name)
        self.home, self.about, self.start = home, about, start
        self.has_private_network = bool(about.get("private_network"))

    @abstractmethod
    def save(self, store: Store) -> Digest:
        """Bring what the store lacks of the files there, and return their tree."""

    @abstractmethod
    def load(self, store: Store, tree: Digest) -> None:
        """Make the files those of the tree, with its mtimes. Processes keep running."""

    def remember(self, store: Store) -> None:
        self.home.remember(store, Ref(trees=[self.start], note=pack(self.about)))

    def changes(self) -> list[Edit]:
        with self.places.open_data() as store:
            return edits_in(list(pairs_between(store.blobs, self.start, self.save(store))))

    def originals(self, paths: Sequence[bytes]) -> dict[bytes, Original]:
        with self.places.open_data() as store:
            return {
                path: Original(
                    entry.kind == LINK,
                    entry.mode,
                    entry.content if entry.kind == LINK else store.blobs.get(entry.digest),
                )
                for path, entry in entries_at(store.blobs, self.start, paths)
                if entry.kind != FOLDER
            }

    def snapshot(self, name: str) -> None:
        with self.places.open_data() as store:
            source, variables = self.about.get("origin", b""), list(self.given_variables)
            catalog.name_tree(store, name, self.save(store), source, variables)

    def checkpoint(self) -> str:
        with self.places.open_data() as store:
            return self.home.marks.add(store, Ref(trees=[self.save(store)]))

    def restore(self, mark: str) -> None:
        with self.places.open_data() as store:
            self.load(store, self.home.marks.get(store, mark).trees[0])

    def apply(self, warn: Callable[[str], None]) -> None:
        folder = self.about.get("origin")
        if not folder:
            raise no_folder_to_apply_to()
        if not os.path.isdir(folder):
            raise SnapcacheError(f"{os.fsdecode(folder)} is gone; put it back, and apply again")
        with self.places.open_data() as store:
            tree, before = self.save(store), self.start_states(store)
            set_up = SetUp(*self.about.get("set_up", ()))

            def settle() -> None:
                """A version that was put beside the user's counts as applied."""
                now = catalog.tree_states(store, tree)
                unwritten = {
                    p: s for p, s in set_up.originals.items() if before.get(p) == now.get(p)
                }
                self.about = self.about | {"set_up": (set_up.outputs, unwritten)}
                self.count_from(store, tree)

            try:
                apply_tree(self.places, store, (before, set_up), tree, folder, warn)
            except UnsettledError:
                settle()
                raise
            settle()

    def start_states(self, store: Store) -> Mapping[bytes, catalog.State]:
        return catalog.tree_states(store, self.start)

    def start_anew(self) -> None:
        """Call after a setup: changes count from the present files."""
        with self.places.open_data() as store:
            tree = self.save(store)
            set_up = set_up_between(self.start_states(store), catalog.tree_states(store, tree))
            self.about = self.about | {"set_up": tuple(set_up)}
            self.count_from(store, tree)

    def count_from(self, store: Store, tree: Digest) -> None:
        self.start = tree
        self.remember(store)


def about_of(backend: str, origin: Origin) -> dict[str, Any]:
    return {
        "backend": backend,
        "origin": origin.live_folder,
        "private_network": origin.has_private_network,
    }
