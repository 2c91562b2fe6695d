"""Sets of changed paths, and their way from and to trees."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

from snapcache.forks.edits import ADDED, DELETED, MODIFIED, Edit, without_implied
from snapcache.paths import folders_above
from snapcache_store.digest import Digest
from snapcache_store.trees import FOLDER, Entry, TreeSource, encode_tree, read_tree
from snapcache_store.writer import BlobWriter

# What is at each path; None for nothing. A folder's entry has no content: what is in it, or was,
# is listed too. So is each folder above a listed path.
Delta = dict[bytes, Entry | None]
# A path, with what one tree and another have there.
Pair = tuple[bytes, Entry | None, Entry | None]


def pairs_between(
    blobs: TreeSource, old: Digest | None, new: Digest | None, prefix: bytes = b""
) -> Iterator[Pair]:
    """Where they differ, if only in an mtime, each folder first. Equal folders are not read."""
    if old == new:
        return
    before, after = _entries(blobs, old), _entries(blobs, new)
    for name in sorted({*before, *after}):
        was, now = before.get(name), after.get(name)
        if was != now:
            yield prefix + name, _flat(was), _flat(now)
            yield from pairs_between(blobs, _subtree(was), _subtree(now), prefix + name + b"/")


def delta_between(blobs: TreeSource, old: Digest | None, new: Digest) -> Delta:
    return {path: now for path, _, now in pairs_between(blobs, old, new)}


def entries_at(
    blobs: TreeSource, tree: Digest, paths: Iterable[bytes]
) -> Iterator[tuple[bytes, Entry]]:
    """Of those paths that the tree has."""

    @cache
    def folder(path: bytes) -> Mapping[bytes, Entry]:
        parent, _, name = path.rpartition(b"/")
        return _entries(blobs, _subtree(folder(parent).get(name)) if path else tree)

    for path in paths:
        parent, _, name = path.rpartition(b"/")
        if entry := folder(parent).get(name):
            yield path, entry


def is_edited(was: Entry | None, now: Entry | None) -> bool:
    """In kind, mode or content."""
    return (was and was[1:4]) != (now and now[1:4])


def edits_in(pairs: Collection[Pair]) -> list[Edit]:
    return without_implied(
        (ADDED if not was else MODIFIED if now else DELETED, path)
        for path, was, now in pairs
        if is_edited(was, now)
    )


def removed_in(delta: Delta) -> list[bytes]:
    return sorted(path for path, entry in delta.items() if entry is None)


def tree_of(delta: Delta, writer: BlobWriter) -> Digest:
    """Of all that the delta has. The files' blobs must be stored."""
    folders: defaultdict[bytes, list[Entry]] = defaultdict(list)
    # A folder's content sorts after the folder.
    for path in sorted(delta, reverse=True):
        if entry := delta[path]:
            if entry.kind == FOLDER:
                entry = entry._replace(content=writer.add(encode_tree(folders.pop(path, []))))
            folders[path.rpartition(b"/")[0]].append(entry)
    return writer.add(encode_tree(folders[b""]))


def overlaid(
    blobs: TreeSource, writer: BlobWriter, lower: Digest, upper: Digest, removed: Collection[bytes]
) -> Digest:
    """As an overlay shows `upper` over `lower`, which has lost the `removed` paths."""
    gone = set(removed)
    thinned = folders_above(gone)

    def merge(below: Digest, above: Digest | None, prefix: bytes) -> Digest:
        kept = {n: e for n, e in _entries(blobs, below).items() if prefix + n not in gone}
        added = _entries(blobs, above)
        merged = kept | added
        for name, entry in merged.items():
            beneath = _subtree(kept.get(name)) if entry.kind == FOLDER else None
            if beneath and (name in added or prefix + name in thinned):
                tree = merge(beneath, _subtree(added.get(name)), prefix + name + b"/")
                merged[name] = entry._replace(content=tree)
        return writer.add(encode_tree(merged.values()))

    return merge(lower, upper, b"")


def _entries(blobs: TreeSource, tree: Digest | None) -> dict[bytes, Entry]:
    return {entry.name: entry for entry in read_tree(blobs, tree)} if tree else {}


def _subtree(entry: Entry | None) -> Digest | None:
    return entry.digest if entry and entry.kind == FOLDER else None


def _flat(entry: Entry | None) -> Entry | None:
    return entry._replace(content=b"") if entry and entry.kind == FOLDER else entry
