"""Turns a large upper into a layer, so that checkpoints and clones need no longer read it."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from snapcache.backends.overlay.upper import OPAQUE, is_whiteout
from snapcache.backends.stack import Stack
from snapcache.engine.events import Events
from snapcache.forks.named.checkpoints import OverlayCheckpoints
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.stacks import SEALED
from snapcache.places import Places
from snapcache_store.files import make_folders, partial_name, remove_tree

# Below both, reading an upper again costs less than a new mount.
_MANY_PATHS, _MANY_BYTES = 500, 64 << 20
# Each takes up to two of the folders that one page of mount options can name.
_MOST_LAYERS = 24
# `forks.git` looks for a fork's work in the upper.
_GIT = b".git"


def is_worth_sealing(fork: NamedFork) -> bool:
    """Never with what a layer can't hold: a FIFO, a setuid program, a file closed to its owner."""
    if len(fork.state.get(SEALED, ())) >= _MOST_LAYERS:
        return False
    count = size = 0
    try:
        for _, entry in Stack(fork.folder + b"/upper", (), {_GIT}).walk(b""):
            status = entry.stat(follow_symlinks=False)
            if not _is_ordinary(status):
                return False
            count, size = count + 1, size + status.st_size
    except OSError:
        return False
    return count >= _MANY_PATHS or size >= _MANY_BYTES


def seal(fork: NamedFork, checkpoints: OverlayCheckpoints, places: Places) -> None:
    """Call while nothing has it mounted. After each step the fork shows the same files."""
    upper = fork.folder + b"/upper"
    fork.stop_clock()
    with places.open_data() as store:
        layer = checkpoints.save_upper(store, [_GIT])
        fork.update(store, {SEALED: [*fork.state.get(SEALED, ()), layer]})
        folder = places.layers + b"/" + layer[0].hex().encode()
        moved = partial_name(folder)
        try:
            # If the files can't be moved, the layer is unpacked from the store.
            with suppress(OSError):
                make_folders(moved, sync=False)
                _move_entries(upper, moved)
                _strip(moved)
                os.rename(moved, folder)
        finally:
            remove_tree(moved)
        fork.layers(Events()).hold(store, layer[0])
    remove_tree(discarded := fork.folder + b"/work/discarded")
    os.mkdir(discarded)
    _move_entries(upper, discarded)
    remove_tree(discarded)


def _is_ordinary(status: os.stat_result) -> bool:
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return mode & 0o700 == 0o700
    return (
        mode & 0o7400 == 0o400 if stat.S_ISREG(mode) else stat.S_ISLNK(mode) or is_whiteout(status)
    )


def _move_entries(upper: bytes, target: bytes) -> None:
    for name in os.listdir(upper):
        if name != _GIT:
            os.rename(upper + b"/" + name, target + b"/" + name)


def _strip(folder: bytes) -> None:
    """A layer holds no whiteouts or opaque folders. Its list of removed paths stands for both."""
    entries = list(Stack(folder).walk(b""))
    folders = [(e.path, e.stat()) for _, e in entries if e.is_dir(follow_symlinks=False)]
    for _, entry in entries:
        if not entry.is_symlink() and not entry.is_file() and not entry.is_dir():
            os.unlink(entry.path)
    for path, status in folders:
        with suppress(OSError):
            os.removexattr(path, OPAQUE)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
