"""Writes what a tree has changed to the folder that it started from."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from snapcache.backends.baseline import NOTHING, Base, Baseline
from snapcache.backends.scratch import Scratch
from snapcache.backends.stack import Stack
from snapcache.backends.write_back import write_back
from snapcache.forks.checkpoints.deltas import Pair, delta_between, is_edited
from snapcache.forks.checkpoints.rewinding import rewind
from snapcache.forks.edits import edits_between
from snapcache.forks.installer_caches import output_root
from snapcache.forks.snapshots.catalog import State, own_paths
from snapcache.paths import folders_above, some_paths, within_any
from snapcache.places import Places
from snapcache.writing.attributes import user_attributes
from snapcache_store.digest import Digest
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, Entry

_FORMATS = {FILE: stat.S_IFREG, FOLDER: stat.S_IFDIR, LINK: stat.S_IFLNK}


class SetUp(NamedTuple):
    """How a setup has made the start differ from the folder."""

    outputs: Collection[bytes] = ()
    # Elsewhere, what the folder has at each path that it changed.
    originals: Mapping[bytes, State | None] = {}


def set_up_between(before: Mapping[bytes, State], after: Mapping[bytes, State]) -> SetUp:
    changed = {path: output_root(path) for _, path in edits_between(before, after)}
    originals = {path: before.get(path) for path, root in changed.items() if not root}
    return SetUp(sorted(set(changed.values()) - {b""}), originals)


def apply_tree(
    places: Places,
    store: Store,
    start: tuple[Mapping[bytes, State], SetUp],
    tree: Digest,
    folder: bytes,
    warn: Callable[[str], None],
) -> None:
    """Raises as `write_back` does. The folder's repositories and installs are left alone."""
    (states, set_up), files = start, delta_between(store.blobs, None, tree)
    pairs = [(p, _entry_of(states.get(p)), files.get(p)) for p in sorted({*states, *files})]
    names = (path for path, _, _ in pairs if os.path.basename(path) == b".git")
    repositories = {path for path in names if os.path.lexists(folder + b"/" + path)}
    due = _edited(pairs, {*repositories, *set_up.outputs, *own_paths(places, folder)})
    # `git status` alone rewrites the index.
    written = [p for p, was, now in pairs if is_edited(was, now) and not p.endswith(b"/index")]
    if left := {within_any(path, repositories) for path in written} - {b""}:
        warn(
            f"the files are applied, but not what git did in {some_paths(sorted(left))}; "
            "commit them again in the folder, or push from the sandbox"
        )
    if left := {within_any(path, set_up.outputs) for path in written} - {b""}:
        warn(of_skipped_outputs(sorted(left)))
    baseline = Baseline(Stack(folder), lambda path: 0, dict)
    for path, was, _ in due:
        original = _entry_of(set_up.originals[path]) if path in set_up.originals else was
        baseline.assume(path, _base_of(original, folder + b"/" + path))
    scratch = Scratch(places.scratch_parents(b"/tmp"), folder)
    try:
        os.mkdir(staged := scratch.path + b"/files")
        wanted = {path: now for path, _, now in due}
        rewind(staged, {}, wanted, lambda _, entry: store.blobs.stream(entry.digest))
        differences = [(path, staged + b"/" + path if now else None) for path, _, now in due]
        write_back(differences, baseline, places, warn)
    finally:
        scratch.close()


def of_skipped_outputs(outputs: Sequence[bytes]) -> str:
    return f"changes in {some_paths(outputs)} were not applied, as the setup made that"


def _edited(pairs: list[Pair], left_out: Container[bytes]) -> list[Pair]:
    """With the folders above them."""
    due = {
        path for path, was, now in pairs if is_edited(was, now) and not within_any(path, left_out)
    }
    due |= folders_above(due)
    return [pair for pair in pairs if pair[0] in due]


def _entry_of(state: State | None) -> Entry | None:
    return state and Entry(b"", state[0], state[1], state[2] or b"")


def _base_of(entry: Entry | None, place: bytes) -> Base:
    """A tree holds no attributes, so those of the folder's file are no sign of an edit."""
    if entry is None:
        return NOTHING
    attributes = {}
    with suppress(OSError):
        attributes = user_attributes(place) if entry.kind == FILE else {}
    return Base(_FORMATS[entry.kind] | entry.mode, entry.content, attributes)
