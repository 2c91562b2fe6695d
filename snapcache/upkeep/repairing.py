"""`fsck --repair`: acts on what an inspection has found."""

from __future__ import annotations

import os
from contextlib import suppress

from snapcache.forks.setup import layer_list
from snapcache.places import Places
from snapcache.upkeep import leftovers
from snapcache.upkeep.accounting import is_removable, unrecorded_forks
from snapcache.upkeep.inspection import CACHE, DATA, Inspection, open_store
from snapcache_store import entries
from snapcache_store.checking import Findings, check_store
from snapcache_store.digest import DIGEST_SIZE
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.files import remove_tree
from snapcache_store.folders import Progress, save_folder
from snapcache_store.recovery import empty_cache, recover_refs, salvage
from snapcache_store.refs import TABLE
from snapcache_store.store import Store


def repair(places: Places, inspection: Inspection, progress: Progress) -> list[str]:
    """Drop what can be recomputed. The user's own data is mended, if at all, from other copies.

    Returns what the user should be told.
    """
    notes = []
    kinds = {(problem.store, problem.kind) for problem in inspection.problems}
    if (DATA, "database") in kinds:
        kept = os.fsdecode(salvage(places.data))
        notes.append(
            "the database of named snapshots was rebuilt from what could be read; compare "
            f"`snapcache snapshot list` with what you expect. The damaged file is now {kept}"
        )
    # First: a damaged layer or cache may still hold what the user's data has lost.
    if any(store == DATA for store, _ in kinds):
        _repair_data(places, progress)
    if (CACHE, "database") in kinds:
        empty_cache(places.cache)
    elif any(store == CACHE and kind != "layer" for store, kind in kinds):
        with open_store(places, CACHE, exclusive=True) as store:
            findings = check_store(store, progress)
            store.refs.delete(findings.bad_refs)
            _drop_damage(store, findings)
    for name in (problem.name for problem in inspection.problems if problem.kind == "layer"):
        layer = places.layers + b"/" + name.encode()
        if not leftovers.remove_layer(layer) and os.path.exists(layer):
            layer_list.distrust(layer)
            notes.append(f"layer {name[:12]} is in use; repair again when its forks end")
    return notes


def _repair_data(places: Places, progress: Progress) -> None:
    with open_store(places, DATA, exclusive=True) as store:
        _mend_refs(places, store)
    with places.open_data() as store:
        _mend_from_copies(places, store, check_store(store, progress))
    with open_store(places, DATA, exclusive=True) as store:
        _drop_damage(store, check_store(store, progress))


def _mend_refs(places: Places, store: Store) -> None:
    sound = {name for name, ref in store.refs.scan() if ref}
    lost = store.refs.names() - sound
    found = unrecorded_forks(places, store) | recover_refs(store, lost)
    if found:
        store.refs.set_all(found)
    # A row whose name is damaged has the checksum of the ref that it was.
    rows = {name: entry[:DIGEST_SIZE] for name, entry in store.database.scan(TABLE)}
    checksums = {rows[name] for name in sound | found.keys()}
    store.refs.delete(
        name
        for name in lost - found.keys()
        if rows.get(name) in checksums or not is_removable(places, name)
    )


def _drop_damage(store: Store, findings: Findings) -> None:
    for name in findings.unlisted_refs:
        if store.refs.get(name):
            store.refs.mark_used(name)
    # A damaged snapshot may yet be mended, and its chunk lists would then be needed.
    if not (store.blobs.durable and (findings.bad_refs or findings.lost_refs)):
        store.database.write({entries.TABLE + digest: None for digest in findings.bad_blobs})
        for digest in findings.bad_blobs:
            remove_tree(store.blobs.file_path(digest))


def _mend_from_copies(places: Places, store: Store, findings: Findings) -> None:
    """Storing equal bytes again replaces damaged ones. Layers and the cache may have them."""
    for name in findings.bad_refs:
        with suppress(DamagedError):
            ref = store.refs.get(name)
            for tree in ref.trees if ref else ():
                with suppress(OSError):
                    layer = places.layers + b"/" + tree.hex().encode()
                    save_folder(store, layer, use_stat_cache=False)
    if findings.bad_blobs:
        with suppress(StoreError), places.open_cache() as cache, store.blobs.writer() as writer:
            for digest in findings.bad_blobs:
                with suppress(DamagedError):
                    writer.add(cache.blobs.read_chunk(digest))
