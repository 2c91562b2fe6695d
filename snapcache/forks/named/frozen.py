"""A fork that keeps the workspace as it was, and can still be applied to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Sequence
from contextlib import suppress

from snapcache.backends.baseline import NOTHING, Baseline, base_at
from snapcache.backends.contract import Difference
from snapcache.backends.stack import Layer, Stack
from snapcache.errors import UnsettledError
from snapcache.forks.apply import apply_changes
from snapcache.forks.checkpoints.deltas import delta_between, removed_in, tree_of
from snapcache.forks.checkpoints.scanner import Scanner
from snapcache.forks.checkpoints.whole_folder import WholeFolder
from snapcache.forks.git.view import GitView
from snapcache.forks.git.write_back import bringing_back
from snapcache.paths import within_any
from snapcache.places import Places
from snapcache.writing.attributes import user_attributes
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import FILE

StoredLayer = tuple[Digest, list[bytes]]

# With more changed paths, the workspace is unpacked anew, and that serves later forks.
_MOST_THIN = 1000


def freeze(
    places: Places, data: Store, workspace: bytes, skipped: Container[bytes]
) -> list[StoredLayer]:
    """If it can, as a thin layer over what an earlier fork has had unpacked."""
    tree = WholeFolder(workspace, skipped, is_private=False).save(data)
    name = b"frozen/" + digest_bytes(workspace).hex().encode()
    with suppress(StoreError), places.open_cache() as cache:
        ref = cache.refs.get(name)
        if ref and (layers := _over(places, data, Digest(ref.note), tree)):
            cache.refs.mark_used(name)
            return layers
        cache.refs.set(name, Ref(note=tree))
    return [(tree, [])]


def _over(places: Places, data: Store, earlier: Digest, tree: Digest) -> list[StoredLayer]:
    if earlier == tree or not os.path.isdir(places.layers + b"/" + earlier.hex().encode()):
        return []
    try:
        # No ref may hold it any more, so all that `tree` does not share must be checked.
        own = delta_between(data.blobs, tree, earlier).values()
    except StoreError:
        return []
    files = {entry.digest for entry in own if entry and entry.kind == FILE}
    if len(own) > _MOST_THIN or data.blobs.lacking(files):
        return []
    delta = delta_between(data.blobs, earlier, tree)
    with data.blobs.writer() as writer:
        return [(earlier, []), (tree_of(delta, writer), removed_in(delta))]


def with_undone(
    differences: Sequence[Difference], applied: Sequence[Layer], beneath: Stack
) -> list[Difference]:
    """Adds the paths that were applied, and are now again as the fork began."""
    known = dict(differences[1:])
    for layer in applied:
        for path in (*layer.removed, *(path for path, _ in Stack(layer.folder).walk(b""))):
            if path not in known:
                known[path] = beneath.find(path)
    return [*differences[:1], *sorted(known.items())]


def apply_frozen(
    data: Store,
    name: str,
    differences: Sequence[Difference],
    start: tuple[Sequence[Layer], Stack],
    git: GitView,
    warn: Callable[[str], None],
    remember: Callable[[StoredLayer], None],
) -> list[bytes]:
    """Returns the output folders that were left out. `remember` takes all that is applied by now.

    `start` has the layers over the frozen base that the workspace should hold, and the stack that
    the fork began with.
    """
    own, beneath = Stack(start[1].base, start[0]), start[1]
    git.keeps_state = True

    def note(written: Sequence[Difference]) -> None:
        """A version that was put beside the user's counts too."""
        sources, left_out = dict(written), {b".git", *beneath.hidden}
        paths = (path for path, _ in differences if not within_any(path, left_out))
        remember(_as_layer(data, [(p, sources[p] if p in sources else own.find(p)) for p in paths]))

    with bringing_back(git, differences, name) as files:
        wanted = [change for change in files if not within_any(change[0], beneath.hidden)]
        baseline = _baseline(git.task.workspace, own, beneath, wanted)
        try:
            skipped = apply_changes(files, baseline, beneath.hidden, git.task.places, warn)
        except UnsettledError:
            note(wanted)
            raise
        note(wanted)
    return skipped


def _baseline(
    workspace: bytes, own: Stack, beneath: Stack, differences: Sequence[Difference]
) -> Baseline:
    baseline = Baseline(Stack(workspace), lambda path: 0, dict)
    for path, _ in differences:
        if place := workspace if path == b"." else own.find(path):
            base = base_at(place)._replace(ctime_ns=0)
            # A tree holds no attributes, so those of the workspace's file are no sign of an edit.
            with suppress(OSError):
                base = base._replace(attributes=user_attributes(workspace + b"/" + path))
        elif place := beneath.find(path):
            base = base_at(place)._replace(ctime_ns=0, is_layered=True)
        else:
            base = NOTHING
        baseline.assume(path, base)
    return baseline


def _as_layer(data: Store, differences: Sequence[Difference]) -> StoredLayer:
    scanner, sources = Scanner(is_private=True), dict(differences)
    with scanner.reading():
        delta = scanner.places(differences)
        return scanner.save(data, delta, lambda path: sources[path] or b""), removed_in(delta)
