"""`fsck`: finds damage in both stores and in the layers, and repairs what can be repaired."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from snapcache.places import Places
from snapcache.tasks.key import RECORDS
from snapcache.tasks.shelf import record_id
from snapcache.upkeep import loose
from snapcache.upkeep.limits import has_store
from snapcache_store import blobs as blob_table
from snapcache_store import locks
from snapcache_store.checking import Findings, check_store
from snapcache_store.digest import Digest, digest_file
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError
from snapcache_store.files import remove_tree
from snapcache_store.folders import save_folder
from snapcache_store.recovery import empty_cache, has_cache, salvage
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, Entry, measure_tree, walk_tree

CACHE, DATA = "cache", "data"
Progress = Callable[[int], None]
_KIND_TESTS = {FILE: stat.S_ISREG, FOLDER: stat.S_ISDIR, LINK: stat.S_ISLNK}


class Problem(NamedTuple):
    store: str
    # database, blob, record, snapshot, fork, layer, or ref for the cache's own memos
    kind: str
    name: str
    detail: str


@dataclass
class Inspection:
    blobs: int = 0
    refs: int = 0
    layers: int = 0
    problems: list[Problem] = field(default_factory=list)
    # By store, for those that could be opened.
    findings: dict[str, Findings] = field(default_factory=dict)


def inspect(places: Places, progress: Progress) -> Inspection:
    """Changes nothing, and is safe beside running builds."""
    inspection = Inspection()
    unchecked = [layer.path for layer in loose.layers(places, keep_sizes=False)]
    for which in (CACHE, DATA):
        try:
            if not (has_cache(places.cache) if which == CACHE else has_store(places.data)):
                continue
            with _open(places, which) as store:
                findings = inspection.findings[which] = check_store(store, progress)
                inspection.blobs += findings.blobs
                inspection.refs += findings.refs
                inspection.problems += _problems_in(which, findings)
                for path in [path for path in unchecked if _has_tree_of(store, path)]:
                    unchecked.remove(path)
                    inspection.layers += 1
                    if fault := _layer_fault(store, path, progress):
                        name = os.path.basename(path).decode()
                        inspection.problems.append(Problem(CACHE, "layer", name, fault))
        except DamagedDatabaseError as error:
            detail = str(error.__cause__ or error)
            inspection.problems.append(Problem(which, "database", which, detail))
    return inspection


def repair(places: Places, inspection: Inspection, progress: Progress) -> list[str]:
    """Drop what can be recomputed. The user's own data is mended, if at all, from other copies.

    Returns what the user should be told.
    """
    notes = []
    findings = dict(inspection.findings)
    for problem in inspection.problems:
        if problem.kind == "layer":
            if not loose.remove_layer(places.layers + b"/" + problem.name.encode()):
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
            with _open(places, which, exclusive=True) as store:
                _drop_damage(store, check_store(store, progress))
    return notes


def _open(places: Places, which: str, *, exclusive: bool = False) -> Store:
    root = places.cache if which == CACHE else places.data
    return Store(root, durable=which == DATA, exclusive=exclusive)


def _problems_in(which: str, findings: Findings) -> Iterator[Problem]:
    for digest, fault in findings.bad_blobs.items():
        yield Problem(which, "blob", digest.hex(), fault)
    for names, detail in (
        (findings.bad_refs, "some of its content is damaged or missing"),
        (findings.unlisted_refs, "it is missing from the list of refs"),
    ):
        for name in names:
            kind, _, rest = os.fsdecode(name).partition("/")
            if name.startswith(RECORDS):
                yield Problem(which, "record", record_id(name), detail)
            elif kind in ("snapshot", "fork"):
                yield Problem(which, kind, rest, detail)
            else:
                yield Problem(which, "ref", os.fsdecode(name), detail)


def _drop_damage(store: Store, findings: Findings) -> None:
    if not store.blobs.durable:
        store.refs.delete(findings.bad_refs)
    for name in findings.unlisted_refs:
        if store.refs.get(name):
            store.refs.mark_used(name)
    # A damaged snapshot may yet be mended, and its chunk lists would then be needed.
    if not (store.blobs.durable and findings.bad_refs):
        store.database.write({blob_table.TABLE + digest: None for digest in findings.bad_blobs})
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


def _tree_of(layer: bytes) -> Digest:
    return Digest(bytes.fromhex(os.path.basename(layer).decode()))


def _has_tree_of(store: Store, layer: bytes) -> bool:
    """Without its tree no fork can start from a layer, and collection will remove it in time."""
    try:
        measure_tree(store.blobs, _tree_of(layer))
    except DamagedError:
        return False
    return True


def _layer_fault(store: Store, layer: bytes, progress: Progress) -> str:
    try:
        lock = os.open(layer, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return ""
    try:
        locks.acquire(lock, exclusive=False)
        # A collection may have taken it while we waited.
        return _first_difference(store, layer, progress) if os.path.exists(layer) else ""
    finally:
        os.close(lock)


def _first_difference(store: Store, layer: bytes, progress: Progress) -> str:
    unmatched = {b"": set(os.listdir(layer))}
    for path, entry in walk_tree(store.blobs, _tree_of(layer)):
        parent = os.path.dirname(path)
        if parent not in unmatched:
            continue
        if entry.name not in unmatched[parent]:
            return f"{os.fsdecode(path)} is missing"
        unmatched[parent].remove(entry.name)
        # Its recorded mode may keep even its owner out.
        with suppress(PermissionError):
            if not _matches(layer + b"/" + path, entry):
                return f"{os.fsdecode(path)} has changed"
            if entry.kind == FOLDER:
                unmatched[path] = set(os.listdir(layer + b"/" + path))
        progress(entry.size)
    extra = (os.path.join(folder, name) for folder, names in unmatched.items() for name in names)
    return next((f"{os.fsdecode(path)} does not belong in it" for path in extra), "")


def _matches(path: bytes, entry: Entry) -> bool:
    mode = os.lstat(path).st_mode
    if not _KIND_TESTS[entry.kind](mode):
        return False
    if entry.kind == LINK:
        return os.readlink(path) == entry.content
    return stat.S_IMODE(mode) == entry.mode and (
        entry.kind == FOLDER or digest_file(path) == entry.digest
    )
