"""Matches the data store's refs with the forks and sandboxes whose folders lie beside them."""

from __future__ import annotations

import os

from snapcache.forks.named.access import FORKS
from snapcache.forks.named.home import trees_of_forks
from snapcache.forks.snapshots.catalog import SNAPSHOTS
from snapcache.places import Places
from snapcache_store.refs import Ref
from snapcache_store.store import Store, version_folder


def unrecorded_forks(places: Places, store: Store) -> dict[bytes, Ref]:
    """The refs that named forks need, and that the store lacks."""
    before, names = trees_of_forks(places), store.refs.names(FORKS)
    # A fork's ref is set before its state is saved, and removed after its state is.
    return {
        FORKS + os.fsencode(name): Ref(trees=trees)
        for name, trees in trees_of_forks(places).items()
        if trees and before.get(name) == trees and FORKS + os.fsencode(name) not in names
    }


def is_removable(places: Places, name: bytes) -> bool:
    """Whether some command could remove this ref. Damage may have changed its name."""
    kind, _, rest = name.partition(b"/")
    if b"\0" in rest or not rest:
        return False
    if kind + b"/" == SNAPSHOTS:
        return True
    rest = rest.partition(b"/")[0]  # a checkpoint is named after its sandbox
    if kind + b"/" == FORKS and not rest.startswith(b"unnamed."):
        return os.path.isdir(places.named_forks + b"/" + rest)
    if kind == b"sandbox" or kind + b"/" == FORKS:
        label = rest.removeprefix(b"unnamed") if kind != b"sandbox" else rest
        return os.path.isdir(b"%s/sandboxes/%s" % (version_folder(places.data), label))
    return False
