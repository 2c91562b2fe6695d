"""Fits the changes of a wasm task to this disk, and refuses those that a guest may not make."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISREG

from snapcache.paths import is_within
from snapcache.records.record import (
    DELETE,
    HARD_LINK,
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
    from collections.abc import Container, Sequence

    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.disk import Disk

_ACTIONS = (DELETE, HARD_LINK, MAKE_FOLDER, MAKE_LINK, OVERWRITE, WRITE)


def fit_changes(
    task: WasmTask, changes: Sequence[Change], timed: Container[bytes], disk: Disk
) -> list[Change]:
    """A record's changes as they are made here: with this umask, and sparing folders that exist.

    `timed` are the paths that get a time. Raises NotReplayableError for a change that a guest may
    not make.
    """
    umask = current_umask()
    root = task.root.rstrip(b"/") + b"/"
    deleted = {change.path for change in changes if change.action == DELETE}
    linked = {change.content for change in changes if change.action == HARD_LINK}
    new_folders: set[bytes] = set()
    files: set[bytes] = set()
    fitted = []
    for change in changes:
        path, action, mode, content, size = change
        # Below a new folder there is nothing, though a link may stand in its place now.
        status = None if path.rpartition(b"/")[0] in new_folders else disk.status(path)
        is_folder = status is not None and S_ISDIR(status.st_mode)
        if action == MAKE_FOLDER:
            if not is_folder:
                new_folders.add(path)
            elif path not in timed:
                continue
        elif is_folder and not _is_emptied(path, deleted, disk):
            # Found out later, it would leave a move half made: removed, and not yet written.
            what = "holds something that the guest can't see" if action == DELETE else "is a folder"
            raise NotReplayableError(f"{os.fsdecode(path)} {what}; move it out of the way")
        is_of_a_guest = action in _ACTIONS and is_safe_change(change)
        if is_of_a_guest and action == HARD_LINK and content not in files:
            is_of_a_guest = _may_link_to(task, root + content, disk.status(content))
        target = task.root if path == b"." else root + path
        if action == MAKE_FOLDER and is_folder:
            is_granted = _may_date(task, target)
        else:
            may_lead_there = action == MAKE_FOLDER and path not in timed
            is_granted = _is_granted(task, target, may_lead_there=may_lead_there)
        if not is_of_a_guest or not is_granted:
            raise NotReplayableError(f"a guest may not change {os.fsdecode(path)}")
        if action in (MAKE_FOLDER, OVERWRITE):
            mode &= ~umask
        if action == OVERWRITE and (
            path in linked or (status and _must_replace(task, target, status))
        ):
            action = WRITE
        if action in (OVERWRITE, WRITE):
            files.add(path)
        fitted.append(Change(path, action, mode, content, size))
    return fitted


def _is_emptied(folder: bytes, deleted: set[bytes], disk: Disk) -> bool:
    return all(folder + b"/" + entry[1:] in deleted for entry in disk.listing(folder))


def _must_replace(task: WasmTask, path: bytes, status: os.stat_result) -> bool:
    """Whether a file that the guest made may not take over the inode that is at its path.

    Another link to that may lie outside the grants. And in place, the guest has removed it.
    """
    return status.st_nlink > 1 or _is_changed_in_place(task, path)


def _may_link_to(task: WasmTask, path: bytes, status: os.stat_result | None) -> bool:
    """For a file that is no output. A link to any other would bring it into the guest's reach."""
    is_file = status is not None and S_ISREG(status.st_mode)
    return is_file and not _is_own(task, path) and _is_changed_in_place(task, path)


def _is_changed_in_place(task: WasmTask, path: bytes) -> bool:
    return any(is_within(path, grant[0]) for grant in task.outputs if grant in task.inputs)


def _may_date(task: WasmTask, folder: bytes) -> bool:
    return not _is_own(task, folder) and any(is_within(folder, top) for top, _ in task.outputs)


def _is_own(task: WasmTask, path: bytes) -> bool:
    return any(is_within(path, own) for own in task.places.roots)


def _is_granted(task: WasmTask, path: bytes, *, may_lead_there: bool) -> bool:
    # The cache holds machine code, so a guest that could write there would be out of its fence.
    if any(is_within(path, own) or is_within(own, path) for own in task.places.roots):
        return False
    return any(
        is_within(path, folder) or (may_lead_there and is_within(folder, path))
        for folder, _ in task.outputs
    )
