"""Applies or clones the writes that a named fork has kept, while nothing has them mounted."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from snapcache.backends.baseline import BASES
from snapcache.backends.contract import Difference
from snapcache.backends.copy.backend import Copy, clone_copy
from snapcache.backends.copy.files import copy_out
from snapcache.backends.host_edits import list_workspace
from snapcache.backends.overlay.upper import DISCARDED, OPAQUE, is_opaque, is_whiteout
from snapcache.backends.stack import Stack
from snapcache.errors import UnsettledError
from snapcache.forks.apply import apply_changes
from snapcache.forks.edits import is_folder
from snapcache.forks.git.cloning import clone_pins
from snapcache.forks.git.detached import clone_detached
from snapcache.forks.git.write_back import bringing_back
from snapcache.forks.named.base_times import LISTING, STOPPED, note_listing
from snapcache.forks.named.bases import noted_baseline
from snapcache.forks.named.home import Home
from snapcache.host.clock import file_clock_after
from snapcache.paths import within_any
from snapcache.writing.entries import Writable
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.git.view import GitView
    from snapcache.forks.private_backend import Private


def move_to_workspace(
    home: Home,
    backend: Private,
    differences: Sequence[Difference],
    beneath: Stack,
    git: GitView,
    warn: Callable[[str], None],
    *,
    settles_conflicts: bool,
) -> list[bytes]:
    """Returns the output folders that were left out. After an error the fork keeps all it had.

    With `settles_conflicts`, a version that was put beside the user's counts as applied.
    """
    outputs = outputs_of(home, beneath)
    wanted = [change for change in differences if not within_any(change[0], outputs)]
    baseline, lasts = noted_baseline(home, backend, beneath, wanted), not home.is_unwritten
    name = os.fsdecode(os.path.basename(home.path)) if lasts else "write-back"
    with bringing_back(git, differences, name) as files:
        try:
            skipped = apply_changes(
                files, baseline, outputs, git.task.places, warn, fork_lasts=lasts
            )
        except UnsettledError as error:
            if settles_conflicts:
                baseline.agree(d for d in files if within_any(d[0], error.paths))
                baseline.save()
            raise
    if lasts and (git.is_copy or not git.keeps_state):
        _drop_applied(home, backend, beneath)
    return skipped


def outputs_of(home: Home, beneath: Stack) -> Collection[bytes]:
    """The folders whose changes stay in the fork."""
    unwritten = home.state.get("unwritten")
    return set(unwritten["outputs"]) if unwritten else beneath.hidden


def _drop_applied(home: Home, backend: Private, beneath: Stack) -> None:
    made = {path for _, details in home.state["layers"] for path in details["made"]}
    # Changes that are applied would only hide later edits. Those over a layer have to stay.
    changed = [path for layer in beneath.layers for path in layer.changed]
    layered = {*beneath.hidden, *made, *(p for p in changed if not beneath.keeps_folder(p))}
    if isinstance(backend, Copy):
        backend.settle(lambda path: not within_any(path, layered))
        return
    if os.path.isdir(home.path + b"/upper"):
        _prune(home.path + b"/upper", b"", layered)
    # Unlike a copy, an overlay now shows the workspace as it is.
    note_listing(home.path, list_workspace(beneath.base, beneath.hidden))
    state = {name: value for name, value in home.state.items() if name != STOPPED}
    home.save({**state, "since_ns": file_clock_after(time.time_ns())})


def clone_changes(home: Home, twin: Home) -> None:
    if os.path.isdir(home.path + b"/upper"):
        os.mkdir(twin.path + b"/work")
        _clone_upper(home.path + b"/upper", twin.path + b"/upper")
    elif os.path.isdir(home.path + b"/copy"):
        holders = [path for _, details in home.state["layers"] for path in details["holders"]]
        name = os.path.basename(home.state["workspace"])
        clone_copy(home.path, twin.path, name, holders)
        clone_detached(home.path + b"/copy/" + name, twin.path + b"/copy/" + name)
    clone_pins(home.path, twin.path, _clone_upper)
    for name in (BASES, LISTING):
        with suppress(FileNotFoundError):
            shutil.copyfile(home.path + name, twin.path + name)


def _prune(upper: bytes, prefix: bytes, layered: Collection[bytes]) -> None:
    """Each goes in one rename: half of an opaque folder would say that the rest was deleted."""
    folder = upper + b"/" + prefix
    with Writable(folder):
        remove_tree(folder + DISCARDED)
        for entry in list(os.scandir(folder)):
            path = prefix + entry.name
            if not any(within_any(root, [path]) for root in layered):
                os.rename(entry.path, folder + DISCARDED)
                remove_tree(folder + DISCARDED)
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
