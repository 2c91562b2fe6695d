"""A sandbox on a `Backend`: native, or one from another package."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from snapcache.errors import SnapcacheError
from snapcache.forks.checkpoints.deltas import delta_between
from snapcache.forks.checkpoints.whole_folder import WholeFolder
from snapcache.forks.edits import Edit, edits_between, without_implied
from snapcache.forks.installer_caches import output_root
from snapcache.forks.snapshots import catalog
from snapcache.places import Places
from snapcache.sandbox.providers.base import Backend
from snapcache.sandbox.providers.contents import load_tree, on_disk
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance, Original
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.tree_instance import TreeInstance, about_of
from snapcache_store.digest import Digest
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, encode_tree
from snapcache_store.unpacking import restore_tree

Listing = Mapping[bytes, catalog.State]

# Of the user's own folder, files up to this size are kept for `diff`; but no install, nor `.git`.
_LARGEST_ORIGINAL = 16 << 20


class Hosted(TreeInstance):
    """`listing` is what it started with. Its `start` tree may lack some of that.

    Without a "folder" in `about` it has a private one.
    """

    def __init__(
        self,
        places: Places,
        kind: type[Backend],
        name: str | None,
        home: Home,
        about: dict[str, Any],
        start: tuple[Digest, Listing],
    ) -> None:
        super().__init__(places, name, home, about, start[0])
        self._listing = start[1]
        self._folder: bytes = about["folder"]
        notes, folder = home.folder + b"/backend", self._folder or _private(home)
        os.makedirs(notes, exist_ok=True)
        self._backend = kind(Path(os.fsdecode(folder)), Path(os.fsdecode(notes)))
        self.traits, self.storage = kind.traits, self._backend.storage
        if about.get("frozen"):
            self.traits = replace(
                kind.traits, writes_in_place=False, sees_folder=False, keeps_path=False
            )
        self.root = os.fsencode(self._backend.root)
        self._launcher = self._backend._snapcache_launcher
        self._launcher.places = places
        self._launcher.has_private_network = self.has_private_network
        self._files = None
        if isinstance(self.storage, FolderStorage):
            own = catalog.own_paths(places, self.storage.folder)
            self._files = WholeFolder(self.storage.folder, own, is_private=not self._folder)
        if self.has_private_network:
            self._launcher.helper(self.root)  # so that a host which forbids it says so now

    @classmethod
    def create(
        cls, places: Places, backend: str, kind: type[Backend], name: str | None, origin: Origin
    ) -> Hosted:
        is_in_place = kind.traits.writes_in_place
        folder = origin.live_folder if is_in_place and not origin.is_frozen else b""
        about = about_of(backend, origin) | {
            "folder": folder,
            "frozen": is_in_place and origin.is_frozen,
        }
        with new_home(places, name) as home, places.open_data() as store:
            if folder:
                start = _start_in_place(places, store, folder)
            else:
                tree = origin.tree(places, store)
                start = tree, catalog.tree_states(store, tree)
                _fill(store, home, tree)
            _remember(store, home, about, start)
            return cls(places, kind, name, home, about, start)

    @classmethod
    def wake(cls, places: Places, kind: type[Backend], name: str, home: Home, ref: Ref) -> Hosted:
        about = unpack(ref.note)
        with places.open_data() as store:
            listing = {row[0]: row[1] for row in unpack(store.blobs.get(ref.blobs[0]))}
            # An earlier release kept no tree.
            tree = ref.trees[0] if ref.trees else store.blobs.put(encode_tree([]))
            if not ref.trees:
                _remember(store, home, about, (tree, listing))
        if (folder := about["folder"]) and not os.path.isdir(folder):
            raise SnapcacheError(
                f"the sandbox {name} is of {os.fsdecode(folder)}, which is gone; put it back"
            )
        return cls(places, kind, name, home, about, (tree, listing))

    def run(self, command: Command) -> int:
        return self._backend.run(command)

    def connect(self, port: int) -> socket.socket:
        return self._launcher.helper(self.root).connect(port)

    def save(self, store: Store) -> Digest:
        if self._files:
            return self._files.save(store)
        with on_disk(self.storage, self.places) as folder:
            return WholeFolder(folder, is_private=True).save(store)

    def load(self, store: Store, tree: Digest) -> None:
        if self._files:
            self._files.load(store, tree)
        else:
            load_tree(store, delta_between(store.blobs, self.save(store), tree), self.storage)

    def changes(self) -> list[Edit]:
        with on_disk(self.storage, self.places) as folder:
            return without_implied(edits_between(self._listing, _listing(self.places, folder)))

    def originals(self, paths: Sequence[bytes]) -> dict[bytes, Original]:
        kept = super().originals(paths)
        for path in paths:
            if path not in kept and self._listing.get(path, (FOLDER,))[0] != FOLDER:
                raise SnapcacheError(
                    f"the sandbox has no copy of what {os.fsdecode(path)} was (it keeps none of "
                    f"installs or above {_LARGEST_ORIGINAL >> 20} MiB, and an earlier release kept "
                    "none at all); name other paths, as in diff(['src'])"
                )
        return kept

    def apply(self, warn: Callable[[str], None]) -> None:
        if self._folder:
            self.start_anew()
        else:
            super().apply(warn)

    def start_states(self, store: Store) -> Listing:
        return self._listing

    def start_anew(self) -> None:
        if not self._folder:
            super().start_anew()
            return
        with self.places.open_data() as store:
            self.start, self._listing = _start_in_place(self.places, store, self._folder)
            self.remember(store)

    def count_from(self, store: Store, tree: Digest) -> None:
        self._listing = catalog.tree_states(store, tree)
        super().count_from(store, tree)

    def remember(self, store: Store) -> None:
        _remember(store, self.home, self.about, (self.start, self._listing))

    def fork(self, name: str | None) -> Instance:
        places, start = self.places, (self.start, self._listing)
        about = self.about | {"folder": b""}
        with new_home(places, name) as home, places.open_data() as store:
            _fill(store, home, self.save(store))
            _remember(store, home, about, start)
            return Hosted(places, type(self._backend), name, home, about, start)

    def release(self, *, keep: bool) -> None:
        try:
            self._backend.close(keep=keep)
        finally:
            self._launcher.close()
            self.home.release(keep=keep)


def _start_in_place(places: Places, store: Store, folder: bytes) -> tuple[Digest, Listing]:
    listing = _listing(places, folder)
    skipped = catalog.own_paths(places, folder) | {
        path
        for path, (kind, _, _) in listing.items()
        if os.path.basename(path) == b".git"
        or output_root(path)
        or (kind == FILE and os.lstat(folder + b"/" + path).st_size > _LARGEST_ORIGINAL)
    }
    return WholeFolder(folder, skipped, is_private=False).save(store), listing


def _listing(places: Places, folder: bytes) -> Listing:
    with places.open_cache() as store:
        return dict(catalog.folder_states(store, folder, catalog.own_paths(places, folder)))


def _private(home: Home) -> bytes:
    return home.folder + b"/files"


def _fill(store: Store, home: Home, tree: Digest) -> None:
    os.mkdir(_private(home))
    restore_tree(store, tree, _private(home))


def _remember(
    store: Store, home: Home, about: dict[str, Any], start: tuple[Digest, Listing]
) -> None:
    blob = store.blobs.put(pack(list(start[1].items())))
    home.remember(store, Ref([blob], [start[0]], pack(about)))
