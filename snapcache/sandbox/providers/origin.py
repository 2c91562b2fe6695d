"""What a new sandbox starts from."""

from __future__ import annotations

from typing import NamedTuple

from snapcache.forks.snapshots.catalog import own_paths, tree_in
from snapcache.places import Places
from snapcache.sandbox.errors import finding_snapshot
from snapcache_store.digest import Digest
from snapcache_store.folders import save_folder
from snapcache_store.store import Store
from snapcache_store.trees import encode_tree


class Origin(NamedTuple):
    """A folder's real path, and a snapshot to take its content's place. Either may be empty."""

    folder: bytes = b""
    snapshot: str = ""

    @property
    def live_folder(self) -> bytes:
        return b"" if self.snapshot else self.folder

    def tree(self, places: Places, data: Store) -> Digest:
        """It is safe from collection only while the data store stays open."""
        if self.snapshot:
            with finding_snapshot():
                return tree_in(data, self.snapshot)
        if self.folder:
            own = own_paths(places, self.folder)
            return save_folder(data, self.folder, select=lambda path, _: path not in own)
        return data.blobs.put(encode_tree([]))
