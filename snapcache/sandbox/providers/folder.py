"""A sandbox on a `Backend`: native, or one from another package."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from snapcache.errors import SnapcacheError
from snapcache.forks.edits import Edit, edits_between, without_implied
from snapcache.forks.snapshots import catalog
from snapcache.places import Places
from snapcache.sandbox.providers.base import Backend
from snapcache.sandbox.providers.contents import on_disk
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.origin import Origin
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref
from snapcache_store.unpacking import restore_tree

Listing = Mapping[bytes, catalog.State]


class Hosted(Instance):
    """`start` is what it held when it was made. Without a `folder` it has a private one."""

    def __init__(
        self,
        places: Places,
        backend: str,
        kind: type[Backend],
        name: str | None,
        *,
        home: Home,
        folder: bytes,
        start: Listing,
    ) -> None:
        super().__init__(places, backend, name)
        self._home = home
        self._start = start
        self._is_in_place = bool(folder)
        notes = home.folder + b"/backend"
        os.makedirs(notes, exist_ok=True)
        self._backend = kind(*(Path(os.fsdecode(at)) for at in (folder or _private(home), notes)))
        self.traits, self.storage = kind.traits, self._backend.storage
        self.root = os.fsencode(self._backend.root)

    @classmethod
    def create(
        cls, places: Places, backend: str, kind: type[Backend], name: str | None, origin: Origin
    ) -> Hosted:
        folder = origin.live_folder if kind.traits.writes_in_place else b""
        with new_home(places, name) as home:
            if not folder:
                _fill(places, home, origin)
            start = _listing(places, folder or _private(home))
            _remember(places, home, backend, name, folder, start)
            return cls(places, backend, kind, name, home=home, folder=folder, start=start)

    @classmethod
    def wake(cls, places: Places, kind: type[Backend], name: str, home: Home, ref: Ref) -> Hosted:
        about = unpack(ref.note)
        with places.open_data() as store:
            start = {row[0]: row[1] for row in unpack(store.blobs.get(ref.blobs[0]))}
        folder = about["folder"]
        if folder and not os.path.isdir(folder):
            raise SnapcacheError(
                f"the sandbox {name} is of {os.fsdecode(folder)}, which is gone; put it back"
            )
        return cls(places, about["backend"], kind, name, home=home, folder=folder, start=start)

    def run(self, command: Command) -> int:
        return self._backend.run(command)

    def changes(self) -> list[Edit]:
        with on_disk(self.storage, self.places) as folder:
            return without_implied(edits_between(self._start, _listing(self.places, folder)))

    def snapshot(self, name: str) -> None:
        with on_disk(self.storage, self.places) as folder:
            catalog.save(self.places, name, folder, source=b"" if self._is_in_place else folder)

    def fork(self, name: str | None) -> Instance:
        places, kind, start = self.places, type(self._backend), self._start
        with new_home(places, name) as home:
            with on_disk(self.storage, places) as folder:
                _fill(places, home, Origin(folder))
            _remember(places, home, self.backend, name, b"", start)
            return Hosted(places, self.backend, kind, name, home=home, folder=b"", start=start)

    def release(self, *, keep: bool) -> None:
        try:
            self._backend.close(keep=keep)
        finally:
            self._home.release(keep=keep)


def _listing(places: Places, folder: bytes) -> Listing:
    with places.open_cache() as store:
        return dict(catalog.folder_states(store, folder, catalog.own_paths(places, folder)))


def _private(home: Home) -> bytes:
    return home.folder + b"/files"


def _fill(places: Places, home: Home, origin: Origin) -> None:
    os.mkdir(_private(home))
    with places.open_data() as store:
        restore_tree(store, origin.tree(places, store), _private(home))


def _remember(
    places: Places, home: Home, backend: str, name: str | None, folder: bytes, start: Listing
) -> None:
    if name:
        with places.open_data() as store:
            blob = store.blobs.put(pack(list(start.items())))
            home.remember(store, Ref([blob], note=pack({"backend": backend, "folder": folder})))
