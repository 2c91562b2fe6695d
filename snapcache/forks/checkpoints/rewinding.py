"""Makes some paths of a sandbox's folder what they were, mtimes included."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from functools import partial

from snapcache.forks.checkpoints.deltas import Delta, is_edited
from snapcache.paths import folders_above
from snapcache_store.files import remove_tree
from snapcache_store.holes import write_with_holes
from snapcache_store.trees import FOLDER, LINK, Entry

# Gives a file's bytes, in pieces.
Content = Callable[[bytes, Entry], Iterable[bytes]]


def rewind(root: bytes, present: Delta, wanted: Delta, content: Content) -> None:
    """`present` is what is known to be there. If it is cut short, it can be done again."""
    due = {path for path, entry in wanted.items() if present.get(path, ...) != entry}
    due |= folders_above(due)
    folders: dict[bytes, Entry | None] = {b"": None}
    for path in sorted(due):
        if path.rpartition(b"/")[0] not in folders:
            continue  # it has gone with its folder
        place, entry = root + b"/" + path, wanted.get(path)
        if entry is None:
            remove_tree(place)
        elif entry.kind == FOLDER:
            _open_folder(place)
            folders[path] = entry
        else:
            if is_edited(present.get(path), entry):
                _replace(place, entry, partial(content, path, entry))
            _stamp(place, entry)
    for path, entry in reversed(folders.items()):
        if entry:
            os.chmod(root + b"/" + path, entry.mode)
            _stamp(root + b"/" + path, entry)


def _open_folder(place: bytes) -> None:
    """A folder that is there stays, for a process may work in it or watch it."""
    try:
        mode = os.lstat(place).st_mode
    except FileNotFoundError:
        mode = 0
    if not stat.S_ISDIR(mode):
        remove_tree(place)
        os.mkdir(place, 0o700)
    elif mode & 0o700 != 0o700:
        os.chmod(place, 0o700)


def _replace(place: bytes, entry: Entry, pieces: Callable[[], Iterable[bytes]]) -> None:
    """By a rename, so that a server which reads the file never finds half of it."""
    staged = os.path.dirname(place) + b"/.snapcache-" + os.urandom(8).hex().encode()
    try:
        if entry.kind == LINK:
            os.symlink(entry.content, staged)
        else:
            descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                write_with_holes(descriptor, pieces())
                os.fchmod(descriptor, entry.mode)
            finally:
                os.close(descriptor)
        if os.path.isdir(place) and not os.path.islink(place):
            remove_tree(place)
        os.rename(staged, place)
    except BaseException:
        remove_tree(staged)
        raise


def _stamp(place: bytes, entry: Entry) -> None:
    os.utime(place, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
