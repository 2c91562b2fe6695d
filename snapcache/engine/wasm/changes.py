"""Fits the changes of a wasm task to this disk, and refuses those that a guest may not make."""

from __future__ import annotations

import os
from stat import S_ISDIR

from snapcache.paths import is_within
from snapcache.records.record import (
    DELETE,
    MAKE_FOLDER,
    MAKE_LINK,
    OVERWRITE,
    WRITE,
    Change,
    is_safe_change,
)
from snapcache.records.replay.restoration import NotReplayableError
from snapcache_store.files import current_umask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.disk import Disk

_ACTIONS = (DELETE, MAKE_FOLDER, MAKE_LINK, OVERWRITE, WRITE)


def fit_changes(task: WasmTask, changes: Sequence[Change], disk: Disk) -> list[Change]:
    """A record's changes as they are made here: with this umask, and sparing folders that exist.

    Raises NotReplayableError for one that a guest may not make.
    """
    umask = current_umask()
    root = task.root.rstrip(b"/") + b"/"
    deleted = {change.path for change in changes if change.action == DELETE}
    new_folders: set[bytes] = set()
    fitted = []
    for change in changes:
        path, action, mode, content, size = change
        # Below a new folder there is nothing, though a link may stand in its place now.
        status = None if path.rpartition(b"/")[0] in new_folders else disk.status(path)
        is_folder = status is not None and S_ISDIR(status.st_mode)
        if action == MAKE_FOLDER:
            if is_folder:
                continue
            new_folders.add(path)
        elif is_folder and not _is_emptied(path, deleted, disk):
            # Found out later, it would leave a move half made: removed, and not yet written.
            what = "holds something that the guest can't see" if action == DELETE else "is a folder"
            raise NotReplayableError(f"{os.fsdecode(path)} {what}; move it out of the way")
        is_of_a_guest = action in _ACTIONS and is_safe_change(change)
        if not is_of_a_guest or not _is_granted(task, root + path, action):
            raise NotReplayableError(f"a guest may not change {os.fsdecode(path)}")
        if action in (MAKE_FOLDER, OVERWRITE):
            mode &= ~umask
        if action == OVERWRITE and status and _must_replace(task, root + path, status):
            action = WRITE
        fitted.append(Change(path, action, mode, content, size))
    return fitted


def _is_emptied(folder: bytes, deleted: set[bytes], disk: Disk) -> bool:
    return all(folder + b"/" + entry[1:] in deleted for entry in disk.listing(folder))


def _must_replace(task: WasmTask, path: bytes, status: os.stat_result) -> bool:
    """Whether a file that the guest made may not take over the inode that is at its path.

    Another link to that may lie outside the grants. And in place, the guest has removed it.
    """
    in_place = (folder for folder, guest in task.outputs if (folder, guest) in task.inputs)
    return status.st_nlink > 1 or any(is_within(path, folder) for folder in in_place)


def _is_granted(task: WasmTask, path: bytes, action: int) -> bool:
    # The cache holds machine code, so a guest that could write there would be out of its fence.
    if any(is_within(path, own) or is_within(own, path) for own in task.places.roots):
        return False
    return any(
        is_within(path, folder) or (action == MAKE_FOLDER and is_within(folder, path))
        for folder, _ in task.outputs
    )
