"""Makes a folder equal to a named snapshot."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from snapcache.errors import UsageError
from snapcache.forks.edits import ADDED, DELETED, Edit, edits_between, without_implied
from snapcache.forks.snapshots import catalog
from snapcache.paths import some_paths, within_any
from snapcache.places import Places
from snapcache.writing.entries import Spellings, is_folder
from snapcache.writing.errors import WriteError
from snapcache.writing.transaction import Transaction
from snapcache_store.store import Store
from snapcache_store.trees import FOLDER, Entry, measure_tree, walk_tree
from snapcache_store.unpacking import Unpacker, check_room


def restore(
    places: Places,
    name: str,
    folder: bytes,
    warn: Callable[[str], None],
    *,
    force: bool = False,
    progress: catalog.Progress | None = None,
) -> list[Edit]:
    """Returns what it did. Without `force` it only adds. Files that are right are not touched."""
    with places.open_data() as store:
        tree = catalog.tree_in(store, name)
        if not os.path.lexists(folder):
            os.makedirs(folder)
        folder = catalog.real_folder(places, folder)
        own = catalog.own_paths(places, folder)
        try:
            with Transaction(places, folder, warn) as transaction:
                measure_tree(store.blobs, tree)
                entries = dict(walk_tree(store.blobs, tree))
                edits = _edits(store, entries, folder, own, transaction)
                if not force:
                    _check_only_adds(edits, folder)
                if edits:
                    added = (entries[path].size for how, path in edits if how != DELETED)
                    check_room(folder, sum(added))
                    unpacker = Unpacker(store.blobs, partial(_advance, transaction, progress))
                    _plan(unpacker, entries, folder, own, edits, transaction)
                    transaction.commit(unpacker.finish)
        except WriteError as error:
            raise error.advising(f"to {os.fsdecode(folder)}", "run it again") from error
    return without_implied(edits)


def _edits(
    store: Store,
    entries: Mapping[bytes, Entry],
    folder: bytes,
    own: Collection[bytes],
    transaction: Transaction,
) -> list[Edit]:
    present = {}
    for path, state in catalog.folder_states(store, folder, own):
        transaction.check_signals()
        present[path] = state
    edits = edits_between(present, catalog.states_of(entries.items()))
    return [
        (how, path)
        for how, path in edits
        if not own or not (within_any(path, own) or any(within_any(root, [path]) for root in own))
    ]


def _check_only_adds(edits: Sequence[Edit], folder: bytes) -> None:
    # No snapshot holds a pipe or a socket, but one may be in the way.
    is_empty = not os.listdir(folder)
    lost = without_implied(
        (how, path)
        for how, path in edits
        if how != ADDED or (not is_empty and os.path.lexists(folder + b"/" + path))
    )
    if lost:
        shown = some_paths(path for _, path in lost)
        raise UsageError(
            f"{os.fsdecode(folder)} holds other content ({shown}); name an empty "
            "folder, or pass --force to overwrite and delete what differs"
        )


def _advance(transaction: Transaction, progress: catalog.Progress | None, size: int) -> None:
    transaction.check_signals()
    if progress:
        progress(size)


def _plan(
    unpacker: Unpacker,
    entries: Mapping[bytes, Entry],
    folder: bytes,
    own: Collection[bytes],
    edits: Sequence[Edit],
    transaction: Transaction,
) -> None:
    status_of = Spellings().status_of
    # Paths that are replaced or removed whole.
    taken: set[bytes] = set()
    for how, path in edits:
        if within_any(path, taken):
            continue
        found = status_of(folder + b"/" + path)
        if how == DELETED:
            if found:
                transaction.remove(path, found)
        elif entries[path].kind == FOLDER and is_folder(found):
            continue
        else:
            transaction.put(path, found, partial(unpacker.add, entries[path]))
        taken.add(path)
    for path, entry in entries.items():
        stays = entry.kind == FOLDER and not within_any(path, taken) and not within_any(path, own)
        if stays and (found := status_of(folder + b"/" + path)):
            transaction.adjust(path, found, mode=entry.mode, mtime_ns=entry.mtime_ns)
