"""Named snapshots of any folder. They are the user's data: synced, and never evicted."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from snapcache.errors import UsageError
from snapcache.forks.edits import Edit, edits_between, without_implied
from snapcache.forks.names import checked_name, unknown_name
from snapcache.paths import is_within, some_paths
from snapcache.places import Places
from snapcache.settings.context import find_workspace
from snapcache.writing.attributes import attribute_names
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.folders import save_folder
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, MODE_MASKS, Entry, read_tree, walk_tree

SNAPSHOTS = b"snapshot/"
Progress = Callable[[int], None]
# Kind, mode, and a file's digest or a link's text.
State = tuple[str, int, bytes | None]

_known_totals: dict[Digest, tuple[int, int]] = {}
_MOST_TOTALS = 200_000


def save(
    places: Places,
    name: str,
    folder: bytes,
    progress: Progress | None = None,
    *,
    source: bytes = b"",
    warn: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Replaces a snapshot of that name. `source` is the folder that `folder` is a view of."""
    ref_name = SNAPSHOTS + checked_name(name, "snapshot")
    if not source:
        folder = real_folder(places, folder)
    own = own_paths(places, source or folder)
    sizes: list[int] = []

    def count(size: int) -> None:
        sizes.append(size)
        if progress:
            progress(size)

    stripped: list[bytes] = []

    def select(path: bytes, _: object) -> bool:
        if warn and path not in own and attribute_names(folder + b"/" + path):
            stripped.append(path)
        return path not in own

    with places.open_data() as store:
        tree = save_folder(
            store,
            folder,
            select=select,
            progress=count,
            use_stat_cache=not source,
        )
        note = {
            "created": time.time(),
            "source": source or folder,
            "files": len(sizes),
            "size": sum(sizes),
        }
        ref = judged_ref(store, tree, note)
        store.refs.set(ref_name, ref)
    if warn and stripped:
        warn(f"the snapshot leaves out the extended attributes of {some_paths(sorted(stripped))}")
    return _describe(name, ref)


def judged_ref(
    store: Store, tree: Digest, note: Mapping[str, object], *environments: Mapping[bytes, bytes]
) -> Ref:
    """A named snapshot's ref, with the verdict on its secrets.

    `environments` are those, beside this process's, in which its files may have been written.
    """
    from snapcache.engine.secrets.snapshots import left_behind, verdict_on_tree

    outside = []
    if isinstance(folder := note["source"], bytes):
        outside = list(left_behind(folder, find_workspace(folder, os.path.expanduser(b"~"))))
    verdict = verdict_on_tree(store, tree, outside, *environments)
    return Ref(trees=[tree], note=pack({**note, **verdict}))


def list_snapshots(places: Places) -> list[dict[str, Any]]:
    """One that is damaged has None for all but its name."""
    if not os.path.isdir(places.data):
        return []
    with places.open_data() as store:
        return [_listed(store, name) for name in _names(store)]


def name_tree(
    store: Store, name: str, tree: Digest, source: bytes, variables: Iterable[tuple[bytes, bytes]]
) -> None:
    """As `save`, for a tree that is stored. It reads only folders that this process has not.

    `variables` were given to the commands that wrote it, and may be secrets.
    """
    files, size = _totals(store, tree)
    note = {"created": time.time(), "source": source or None, "files": files, "size": size}
    ref = judged_ref(store, tree, note, *(dict([pair]) for pair in variables))
    store.refs.set(SNAPSHOTS + checked_name(name, "snapshot"), ref)


def tree_in(store: Store, name: str) -> Digest:
    return _ref_of(store, name).trees[0]


def remove(places: Places, name: str) -> None:
    with places.open_data() as store:
        # Damage may have given one a name that no user could.
        if name not in _names(store):
            checked_name(name, "snapshot")
            raise unknown_name(name, "snapshot", _names(store), "snapshot")
        store.refs.delete([SNAPSHOTS + os.fsencode(name)])


def diff_snapshots(places: Places, name: str, other: str) -> list[Edit]:
    with places.open_data() as store:
        before, after = (tree_states(store, tree_in(store, each)) for each in (name, other))
    return without_implied(edits_between(before, after))


def diff_folder(places: Places, name: str, folder: bytes = b"") -> list[Edit]:
    """By default, against the folder that it was saved from."""
    with places.open_data() as store:
        ref = _ref_of(store, name)
        folder = folder or _describe(name, ref)["source"]
        if not folder:
            raise UsageError(f"snapshot `{name}` does not say where it is from; name a folder")
        folder = real_folder(places, folder)
        after = dict(folder_states(store, folder, own_paths(places, folder)))
        return without_implied(edits_between(tree_states(store, ref.trees[0]), after))


def tree_states(store: Store, tree: Digest) -> dict[bytes, State]:
    return states_of(walk_tree(store.blobs, tree))


def states_of(entries: Iterable[tuple[bytes, Entry]]) -> dict[bytes, State]:
    return {
        path: (entry.kind, entry.mode, None if entry.kind == FOLDER else entry.content)
        for path, entry in entries
    }


def folder_states(
    store: Store, folder: bytes, skipped: Collection[bytes]
) -> Iterator[tuple[bytes, State]]:
    """As a snapshot would hold them."""
    pending = [b""]
    while pending:
        for entry in list(os.scandir(folder + b"/" + (prefix := pending.pop()))):
            path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if path in skipped:
                continue
            if stat.S_ISDIR(status.st_mode):
                yield path, (FOLDER, status.st_mode & MODE_MASKS[FOLDER], None)
                pending.append(path + b"/")
            elif stat.S_ISLNK(status.st_mode):
                yield path, (LINK, status.st_mode & MODE_MASKS[LINK], os.readlink(entry.path))
            elif stat.S_ISREG(status.st_mode):
                digest = store.stat_cache.digest(entry.path, status)
                yield path, (FILE, status.st_mode & MODE_MASKS[FILE], digest)


def own_paths(places: Places, folder: bytes) -> set[bytes]:
    """snapcache's folders, where they are inside this one."""
    return {os.path.relpath(root, folder) for root in places.roots if is_within(root, folder)}


def real_folder(places: Places, folder: bytes) -> bytes:
    real = os.path.realpath(folder)
    if not os.path.isdir(real):
        raise UsageError(f"{os.fsdecode(folder)} is not a folder; name one that exists")
    if real in places.roots or is_within(real, places.cache) or is_within(real, places.data):
        raise UsageError(f"{os.fsdecode(folder)} is snapcache's own folder; name another")
    return real


def _totals(store: Store, tree: Digest) -> tuple[int, int]:
    """How many files it has, and their size."""
    if totals := _known_totals.get(tree):
        return totals
    entries = read_tree(store.blobs, tree)
    parts = [_totals(store, entry.digest) for entry in entries if entry.kind == FOLDER]
    parts += [(1, entry.size) for entry in entries if entry.kind == FILE]
    if len(_known_totals) >= _MOST_TOTALS:
        _known_totals.clear()
    totals = _known_totals[tree] = sum(part[0] for part in parts), sum(part[1] for part in parts)
    return totals


def _names(store: Store) -> list[str]:
    return sorted(os.fsdecode(name[len(SNAPSHOTS) :]) for name in store.refs.names(SNAPSHOTS))


def _listed(store: Store, name: str) -> dict[str, Any]:
    try:
        ref = store.refs.get(SNAPSHOTS + os.fsencode(name))
    except DamagedError:
        ref = None
    return _describe(name, ref or Ref())


def _ref_of(store: Store, name: str) -> Ref:
    ref = store.refs.get(SNAPSHOTS + checked_name(name, "snapshot"))
    if ref is None or not ref.trees:
        raise unknown_name(name, "snapshot", _names(store), "snapshot")
    return ref


def _describe(name: str, ref: Ref) -> dict[str, Any]:
    """The note may have come with an import, so nothing in it is relied on."""
    try:
        note = unpack(ref.note)
    except DamagedError:
        note = None
    fields: dict[str, Any] = {"name": name, "tree": ref.trees[0].hex() if ref.trees else None}
    for field, kind in (("created", float), ("source", bytes), ("files", int), ("size", int)):
        value = note.get(field) if isinstance(note, dict) else None
        fields[field] = value if isinstance(value, kind) else None
    if not 0 < (fields["created"] or 0) < 1e11:
        fields["created"] = None
    return fields
