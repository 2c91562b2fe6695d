"""`fsck --repair`: acts on what an inspection has found."""

from __future__ import annotations

import os
from contextlib import suppress

from snapcache.places import Places
from snapcache.upkeep import leftovers
from snapcache.upkeep.inspection import CACHE, DATA, Inspection, open_store
from snapcache_store import entries
from snapcache_store.checking import Findings, check_store
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.files import remove_tree
from snapcache_store.folders import Progress, save_folder
from snapcache_store.recovery import empty_cache, salvage
from snapcache_store.store import Store


def repair(places: Places, inspection: Inspection, progress: Progress) -> list[str]:
    """Drop what can be recomputed. The user's own data is mended, if at all, from other copies.

    Returns what the user should be told.
    """
    notes = []
    findings = dict(inspection.findings)
    for problem in inspection.problems:
        if problem.kind == "layer":
            layer = places.layers + b"/" + problem.name.encode()
            if not leftovers.remove_layer(layer) and os.path.exists(layer):
                notes.append(
                    f"layer {problem.name[:12]} is in use; repair again when its forks end"
                )
        elif problem.kind == "database" and problem.store == CACHE:
            empty_cache(places.cache)
        elif problem.kind == "database":
            kept = os.fsdecode(salvage(places.data))
            notes.append(
                "the database of named snapshots was rebuilt from what could be read; compare "
                f"`snapcache snapshot list` with what you expect. The damaged file is now {kept}"
            )
            with places.open_data() as store:
                findings[DATA] = check_store(store, progress)
    for which in (DATA, CACHE):
        found = findings.get(which)
        if found and (found.bad_blobs or found.bad_refs or found.unlisted_refs):
            if which == DATA:
                _mend_from_copies(places, found)
            with open_store(places, which, exclusive=True) as store:
                _drop_damage(store, check_store(store, progress))
    return notes


def _drop_damage(store: Store, findings: Findings) -> None:
    if not store.blobs.durable:
        store.refs.delete(findings.bad_refs)
    for name in findings.unlisted_refs:
        if store.refs.get(name):
            store.refs.mark_used(name)
    # A damaged snapshot may yet be mended, and its chunk lists would then be needed.
    if not (store.blobs.durable and findings.bad_refs):
        store.database.write({entries.TABLE + digest: None for digest in findings.bad_blobs})
        for digest in findings.bad_blobs:
            remove_tree(store.blobs.file_path(digest))


def _mend_from_copies(places: Places, findings: Findings) -> None:
    """Storing equal bytes again replaces damaged ones. Layers and the cache may have them."""
    with places.open_data() as store:
        for name in findings.bad_refs:
            with suppress(DamagedError):
                ref = store.refs.get(name)
                for tree in ref.trees if ref else ():
                    with suppress(OSError):
                        layer = places.layers + b"/" + tree.hex().encode()
                        save_folder(store, layer, use_stat_cache=False)
        with suppress(StoreError), places.open_cache() as cache, store.blobs.writer() as writer:
            for digest in findings.bad_blobs:
                with suppress(DamagedError):
                    writer.add(cache.blobs.read_chunk(digest))
