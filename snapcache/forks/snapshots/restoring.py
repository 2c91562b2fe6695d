"""Makes a folder equal to a named snapshot."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from snapcache.errors import UsageError
from snapcache.forks.edits import ADDED, DELETED, Edit, edits_between, without_implied
from snapcache.forks.snapshots import catalog
from snapcache.paths import some_paths, within_any
from snapcache.places import Places
from snapcache_store.files import remove_tree, staging_name
from snapcache_store.folders import restore_tree
from snapcache_store.trees import FOLDER, walk_tree


def restore(
    places: Places,
    name: str,
    folder: bytes,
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
        present = dict(catalog.folder_states(store, folder, own))
        wanted = catalog.tree_states(store, tree)
        edits = [
            (how, path)
            for how, path in edits_between(present, wanted)
            if not within_any(path, own) and not any(within_any(root, [path]) for root in own)
        ]
        # No snapshot holds a pipe or a socket, but one may be in the way.
        lost = without_implied(
            (how, path)
            for how, path in edits
            if how != ADDED or os.path.lexists(folder + b"/" + path)
        )
        if lost and not force:
            shown = some_paths(path for _, path in lost)
            raise UsageError(
                f"{os.fsdecode(folder)} holds other content ({shown}); name an empty "
                "folder, or pass --force to overwrite and delete what differs"
            )
        if not edits:
            return []
        # Unpacked first, so that a damaged snapshot or a full disk costs nothing that was there.
        staging = staging_name(folder)
        os.mkdir(staging, 0o700)
        try:
            restore_tree(store, tree, staging, progress=progress)
            folders = [row for row in walk_tree(store.blobs, tree) if row[1].kind == FOLDER]
            kept = {path for path, _ in folders if present.get(path, ("",))[0] == FOLDER}
            _move_in([edit for edit in edits if edit[1] not in kept], staging, folder)
        finally:
            remove_tree(staging)
    for path, entry in reversed(folders):
        if not within_any(path, own):
            os.chmod(folder + b"/" + path, entry.mode)
            os.utime(folder + b"/" + path, ns=(entry.mtime_ns, entry.mtime_ns))
    return without_implied(edits)


def _move_in(edits: Sequence[Edit], staging: bytes, folder: bytes) -> None:
    done: set[bytes] = set()
    for how, path in edits:
        if within_any(path, done):
            continue
        done.add(path)
        source, target = staging + b"/" + path, folder + b"/" + path
        _open_up(os.path.dirname(target))
        remove_tree(target)
        if how != DELETED:
            _open_up(os.path.dirname(source))
            _open_up(source)
            os.rename(source, target)


def _open_up(path: bytes) -> None:
    mode = os.lstat(path).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(path, stat.S_IMODE(mode) | 0o700)
