"""Checkpoints and snapshots of a named fork that is mounted, and whose commands may be running.

On an overlay they cost what is in the upper. A checkpoint holds how many sealed layers there were,
and what each upper held: the workspace's, and that of each git folder outside it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from snapcache.backends.baseline import Baseline
from snapcache.backends.overlay.backend import Overlay
from snapcache.backends.overlay.upper import read_upper
from snapcache.backends.stack import Stack
from snapcache.forks.checkpoints.deltas import Delta, delta_between, overlaid, removed_in
from snapcache.forks.checkpoints.rewinding import rewind
from snapcache.forks.checkpoints.scanner import Scanner
from snapcache.forks.checkpoints.whole_folder import WholeFolder
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.frozen import StoredLayer
from snapcache.forks.named.stacks import FROZEN, SEALED
from snapcache.forks.snapshots.catalog import own_paths
from snapcache.places import Places
from snapcache_store.digest import READ_SIZE, Digest
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import Entry, encode_tree


class _Area(NamedTuple):
    """A folder that commands find at `place`."""

    place: bytes
    upper: bytes
    lower: Stack


class CopyCheckpoints:
    def __init__(self, fork: NamedFork, view: bytes) -> None:
        outside = fork.git.copies.outside if fork.git.copies else ()
        views = (view, *(copy.view for copy in outside))
        self._folders = [WholeFolder(each, is_private=True) for each in views]

    def save(self, store: Store) -> Ref:
        return Ref(trees=[folder.save(store) for folder in self._folders])

    def load(self, store: Store, mark: Ref) -> None:
        for folder, tree in zip(self._folders, mark.trees, strict=True):
            folder.load(store, tree)


class OverlayCheckpoints:
    """`top` is a path to the root of the mount namespace."""

    def __init__(self, fork: NamedFork, places: Places) -> None:
        self._fork = fork
        self._places = places
        self._scanner = Scanner(is_private=True)
        # For what lies beneath, which is not ours to open up.
        self._reader = Scanner(is_private=False)
        self._workspace: WholeFolder | None = None
        self._noted: set[bytes] = set()

    def mounted(self, overlay: Overlay, top: bytes) -> None:
        self._overlay, self._top = overlay, top

    def save(self, store: Store) -> Ref:
        layers = [self._save(store, area) for area in self._areas()]
        return _mark(store, len(self._overlay.sealed), layers)

    def save_upper(self, store: Store, skipped: Sequence[bytes]) -> StoredLayer:
        return self._save(store, self._areas()[0], skipped)

    def load(self, store: Store, mark: Ref) -> None:
        depth, layers = _contents(store, mark)
        later = self._fork.state.get(SEALED, ())[depth:]
        for area, then, layer in zip(self._areas(), self._areas(depth), layers, strict=True):
            present: Delta = {}
            for sealed in later if area.place == self._fork.workspace else ():
                present |= _delta_of(store, sealed)
            with self._scanner.reading():
                present |= self._scanner.places(read_upper(area.upper, area.lower))
            self._rewind(store, then, present, _delta_of(store, layer))

    def tree(self, store: Store) -> Digest:
        """Of all that the workspace shows."""
        state, stack = self._fork.state, self._overlay.stack
        frozen = list(state.get(FROZEN, ()))
        if frozen or state["base"]:
            tree: Digest = frozen.pop(0)[0] if frozen else state["base"]
        else:
            skipped = {*stack.hidden, *own_paths(self._places, stack.base)}
            self._workspace = self._workspace or WholeFolder(stack.base, skipped, is_private=False)
            tree = self._workspace.save(store)
        layers = [(store.blobs.put(encode_tree([])), stack.hidden)] if stack.hidden else []
        layers += [*frozen, *((tree, details["removed"]) for tree, details in state["layers"])]
        for pinned in stack.layers[len(frozen) + len(state["layers"]) :]:
            layers.append((WholeFolder(pinned.folder, is_private=True).save(store), pinned.removed))
        for upper, removed in (*layers, *state.get(SEALED, ()), self.save_upper(store, ())):
            with store.blobs.writer() as writer:
                tree = overlaid(store.blobs, writer, tree, upper, removed)
        return tree

    def keep_originals(self, store: Store, paths: Sequence[bytes]) -> None:
        """Call before these paths of the workspace are written: checkpoints rest on them too."""
        workspace = self._fork.workspace
        for name in self._fork.marks.names(store):
            depth, layers = _contents(store, store.refs.get(name) or Ref())
            lower, delta = self._areas(depth)[0].lower, _delta_of(store, layers[0])
            places = {path: lower.find(path) for path in paths if path not in delta}
            due = {path for path, at in places.items() if at in (None, workspace + b"/" + path)}
            for path in list(due):
                while (path := os.path.dirname(path)) in places:
                    due.add(path)
            with self._reader.reading():
                delta |= self._reader.places((path, places[path]) for path in sorted(due))
                tree = self._reader.save(store, delta, lambda path, at=places: at[path])  # type: ignore[misc]
            store.refs.set(name, _mark(store, depth, [(tree, removed_in(delta)), *layers[1:]]))

    def _areas(self, depth: int | None = None) -> list[_Area]:
        overlay = self._overlay
        return [
            _Area(overlay.workspace, overlay.upper, overlay.lower(depth)),
            *(_Area(a.stack.base, a.home + b"/upper", a.stack) for a in self._fork.git.annexes()),
        ]

    def _save(self, store: Store, area: _Area, skipped: Sequence[bytes] = ()) -> StoredLayer:
        with self._scanner.reading():
            delta = self._scanner.places(read_upper(area.upper, area.lower, skipped))
            tree = self._scanner.save(store, delta, lambda path: area.upper + b"/" + path)
        return tree, removed_in(delta)

    def _rewind(self, store: Store, area: _Area, present: Delta, marked: Delta) -> None:
        beneath = {path: area.lower.find(path) for path in sorted(present) if path not in marked}
        with self._reader.reading():
            wanted = self._reader.places(beneath.items()) | marked

        def content(path: bytes, entry: Entry) -> Iterator[bytes]:
            if place := beneath.get(path):
                with open(place, "rb") as file:
                    yield from iter(lambda: file.read(READ_SIZE), b"")
            else:
                yield from store.blobs.stream(entry.digest)

        rewind(self._top + area.place, present, wanted, content)
        if area.place == area.lower.base == self._fork.workspace:
            self._note_bases([p for p, at in beneath.items() if at == area.place + b"/" + p])

    def _note_bases(self, paths: Sequence[bytes]) -> None:
        """The upper keeps a copy of each. With a base, `apply` knows that it is no change."""
        if new := [(path, path) for path in paths if path not in self._noted]:
            since_ns = self._fork.state["since_ns"]
            baseline = Baseline(self._overlay.stack, lambda _: since_ns, dict, self._fork.folder)
            with suppress(OSError):
                baseline.note(new)
            baseline.save()
            self._noted.update(paths)


def _mark(store: Store, depth: int, layers: Sequence[StoredLayer]) -> Ref:
    removed = store.blobs.put(pack([paths for _, paths in layers]))
    return Ref([removed], [tree for tree, _ in layers], pack(depth))


def _contents(store: Store, mark: Ref) -> tuple[int, list[StoredLayer]]:
    removed = unpack(store.blobs.get(mark.blobs[0]))
    return unpack(mark.note), list(zip(mark.trees, removed, strict=True))


def _delta_of(store: Store, layer: StoredLayer) -> Delta:
    return dict.fromkeys(layer[1]) | delta_between(store.blobs, None, layer[0])
