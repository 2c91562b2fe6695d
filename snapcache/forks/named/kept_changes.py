"""Applies or clones the writes that a named fork has kept, while nothing has them mounted."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection, Container

from snapcache.backends.copy.backend import Copy, clone_copy
from snapcache.backends.copy.files import copy_out
from snapcache.backends.host_edits import folder_inodes
from snapcache.backends.overlay.upper import OPAQUE, is_opaque, is_whiteout
from snapcache.backends.stack import Stack
from snapcache.backends.write_back import ConflictError
from snapcache.forks.apply import apply_changes
from snapcache.forks.edits import is_folder
from snapcache.forks.git.cloning import clone_pins
from snapcache.forks.git.write_back import bringing_back
from snapcache.forks.named.base_times import BaseTimes, known_folders, note_folders
from snapcache.forks.named.home import Home
from snapcache.host.clock import file_clock_after
from snapcache.paths import within_any
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.backends.contract import Difference
    from snapcache.forks.git.view import GitView
    from snapcache.forks.private_backend import Private


def move_to_workspace(home: Home, backend: Private, beneath: Stack, git: GitView) -> list[bytes]:
    """Returns the output folders that were left out. After a conflict the fork keeps all it had."""
    with bringing_back(
        git, backend.differences(), os.fsdecode(os.path.basename(home.path))
    ) as files:
        skipped = _write(home, backend, beneath, files)
    _drop_applied(home, backend, beneath)
    return skipped


def _write(
    home: Home, backend: Private, beneath: Stack, differences: list[Difference]
) -> list[bytes]:
    state = home.state
    ages = BaseTimes(home.path, state["since_ns"])
    if not isinstance(backend, Copy):
        ages.note_upper()
    paths = [path for path, _ in differences if not within_any(path, beneath.hidden)]
    root, folders = beneath.base + b"/", known_folders(home.path)
    new_paths = [path for path in paths if not os.path.lexists(root + path)]
    # Of the paths that the setup made, those whose version in the workspace is from here.
    applied = set(state.get("applied", ()))
    made = {path for _, details in state["layers"] for path in details["made"]}

    def note_agreement(conflicts: Container[bytes]) -> None:
        agreed = [path for path in paths if not within_any(path, conflicts)]
        ages.note_applied(path for path in agreed if not os.path.isdir(root + path))
        for path in new_paths:
            if os.path.isdir(root + path):
                folders[path] = os.lstat(root + path).st_ino
        note_folders(home.path, folders)
        applied.update(path for path in agreed if within_any(path, made))
        home.save({**state, "applied": sorted(applied)})

    try:
        skipped = apply_changes(
            differences,
            beneath,
            beneath.hidden,
            since_ns=ages.since_ns,
            folders=folders,
            applied=applied,
        )
    except ConflictError as error:
        note_agreement(set(error.paths))
        raise
    note_agreement(())
    return skipped


def _drop_applied(home: Home, backend: Private, beneath: Stack) -> None:
    made = {path for _, details in home.state["layers"] for path in details["made"]}
    # Changes that are applied would only hide later edits. Those over a layer have to stay.
    layered = {*beneath.hidden, *made}
    if isinstance(backend, Copy):
        backend.settle(lambda path: not within_any(path, layered))
    else:
        if os.path.isdir(home.path + b"/upper"):
            _prune(home.path + b"/upper", b"", layered)
        # Unlike a copy, an overlay now shows the workspace as it is.
        note_folders(home.path, folder_inodes(beneath.base, beneath.hidden))
        home.save({**home.state, "since_ns": file_clock_after(time.time_ns())})


def clone_changes(home: Home, twin: Home) -> None:
    if os.path.isdir(home.path + b"/upper"):
        os.mkdir(twin.path + b"/work")
        _clone_upper(home.path + b"/upper", twin.path + b"/upper")
    elif os.path.isdir(home.path + b"/copy"):
        holders = [path for _, details in home.state["layers"] for path in details["holders"]]
        clone_copy(home.path, twin.path, os.path.basename(home.state["workspace"]), holders)
    clone_pins(home.path, twin.path, _clone_upper)
    note_folders(twin.path, known_folders(home.path))


def _prune(upper: bytes, prefix: bytes, layered: Collection[bytes]) -> None:
    for entry in list(os.scandir(upper + b"/" + prefix)):
        path = prefix + entry.name
        if not any(within_any(root, [path]) for root in layered):
            remove_tree(entry.path)
        elif path not in layered and is_folder(entry.path) and not is_opaque(entry.path):
            _prune(upper, path + b"/", layered)


def _clone_upper(upper: bytes, target: bytes) -> None:
    stack = Stack(upper)
    copy_out(stack, b"", target)
    for path, entry in stack.walk(b""):
        if is_whiteout(entry.stat(follow_symlinks=False)):
            os.mknod(target + b"/" + path, stat.S_IFCHR, 0)
        elif entry.is_dir(follow_symlinks=False) and is_opaque(entry.path):
            os.setxattr(target + b"/" + path, OPAQUE, b"y")
