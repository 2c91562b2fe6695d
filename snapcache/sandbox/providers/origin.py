"""What a new sandbox starts from, and how it is to behave."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from snapcache.errors import UsageError
from snapcache.forks.checkpoints.whole_folder import WholeFolder
from snapcache.forks.recipe import Recipe
from snapcache.forks.snapshots.catalog import own_paths, tree_in
from snapcache.places import Places
from snapcache.sandbox.errors import finding_snapshot
from snapcache_store.digest import Digest
from snapcache_store.store import Store
from snapcache_store.trees import encode_tree


class Origin(NamedTuple):
    """A folder's real path, and a snapshot to take its content's place. Either may be empty."""

    folder: bytes = b""
    snapshot: str = ""
    # The rest are the arguments of `open_sandbox`.
    is_frozen: bool = False
    setup: tuple[bytes, ...] = ()
    has_private_network: bool = False
    has_shell: bool = False
    options: Mapping[str, object] = {}

    @property
    def live_folder(self) -> bytes:
        return b"" if self.snapshot else self.folder

    def setup_lines(self) -> Sequence[bytes]:
        """With those that `auto` stands for."""
        if b"auto" not in self.setup:
            return self.setup
        from snapcache.forks.setup.suggestion import with_auto_resolved

        if not self.live_folder:
            raise UsageError("`auto` reads the lockfile of a folder; name the setup's lines")
        recipe = Recipe()
        recipe.setup, recipe.setup_folder = self.setup, self.folder
        return with_auto_resolved(recipe, self.folder).setup

    def tree(self, places: Places, data: Store) -> Digest:
        """It is safe from collection only while the data store stays open."""
        if self.snapshot:
            with finding_snapshot():
                return tree_in(data, self.snapshot)
        if self.folder:
            own = own_paths(places, self.folder)
            return WholeFolder(self.folder, own, is_private=False).save(data)
        return data.blobs.put(encode_tree([]))
