"""Copies and removes files through any storage."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from snapcache.backends.scratch import Scratch
from snapcache.forks.checkpoints.deltas import Delta
from snapcache.places import Places
from snapcache.sandbox.providers.contract import Storage
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.paths import join
from snapcache_store.store import Store
from snapcache_store.trees import FOLDER, LINK

PIECE_SIZE = 1 << 20


def mode_at(storage: Storage, path: bytes) -> int:
    """0 if nothing is there."""
    try:
        return storage.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def read_pieces(storage: Storage, path: bytes) -> Iterator[bytes]:
    offset = 0
    while piece := storage.read(path, offset, PIECE_SIZE):
        yield piece
        offset += len(piece)


def remove_all(storage: Storage, path: bytes) -> None:
    if not stat.S_ISDIR(storage.lstat(path).st_mode):
        storage.unlink(path)
        return
    for name in storage.listdir(path):
        remove_all(storage, join(path, name))
    storage.rmdir(path)


def copy_paths(paths: Iterable[bytes], source: Storage, target: Storage) -> None:
    """Make each path in `target`, and the folders above it, what they are in `source`."""
    wanted = set(paths)
    for path in list(wanted):
        while path := os.path.dirname(path):
            wanted.add(path)
    folders = {b""}
    for path in sorted(wanted):
        if os.path.dirname(path) not in folders:
            continue  # it went with its folder
        mode, found = mode_at(source, path), mode_at(target, path)
        if found and not (stat.S_ISDIR(found) and stat.S_ISDIR(mode)):
            remove_all(target, path)
        if stat.S_ISDIR(mode):
            folders.add(path)
            if not stat.S_ISDIR(found):
                target.mkdir(path)
        _copy_entry(source, target, path, mode)


def load_tree(store: Store, delta: Delta, target: Storage) -> None:
    """A storage can't set mtimes, so a file that differs only in that is written again."""
    folders = {b"": 0}
    for path, entry in sorted(delta.items()):
        if os.path.dirname(path) not in folders:
            continue  # it went with its folder
        found = mode_at(target, path)
        is_folder = bool(entry and entry.kind == FOLDER)
        if found and not (is_folder and stat.S_ISDIR(found)):
            remove_all(target, path)
        if entry and is_folder:
            folders[path] = entry.mode
            if not stat.S_ISDIR(found):
                target.mkdir(path)
            target.chmod(path, 0o700)
        elif entry and entry.kind == LINK:
            target.symlink(entry.content, path)
        elif entry:
            _write_file(target, path, store.blobs.stream(entry.digest))
            target.chmod(path, entry.mode)
    for path, mode in reversed(folders.items()):
        if path:
            target.chmod(path, mode & 0o777)


def on_disk(storage: Storage, places: Places) -> AbstractContextManager[bytes]:
    """A folder to read the files from."""
    if isinstance(storage, FolderStorage):
        return nullcontext(storage.folder)
    return temporary_copy(storage, places)


@contextmanager
def temporary_copy(storage: Storage, places: Places) -> Iterator[bytes]:
    """It keeps mtimes."""
    scratch = Scratch((places.scratch,), workspace=os.fsencode(os.devnull))
    try:
        folder = scratch.path + b"/files"
        _export(storage, FolderStorage(folder), b"")
        yield folder
    finally:
        scratch.close()


def _export(source: Storage, target: FolderStorage, path: bytes) -> None:
    status = source.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        target.mkdir(path)
        for name in source.listdir(path):
            _export(source, target, join(path, name))
    if _copy_entry(source, target, path, status.st_mode):
        times = (status.st_mtime_ns, status.st_mtime_ns)
        os.utime(join(target.folder, path), ns=times, follow_symlinks=False)


def _copy_entry(source: Storage, target: Storage, path: bytes, mode: int) -> bool:
    """A folder must be there already. Returns False for a kind that trees don't hold."""
    if stat.S_ISLNK(mode):
        target.symlink(source.readlink(path), path)
        return True
    if stat.S_ISREG(mode):
        _write_file(target, path, read_pieces(source, path))
    elif not stat.S_ISDIR(mode):
        return False
    target.chmod(path, mode & 0o777)
    return True


def _write_file(target: Storage, path: bytes, pieces: Iterable[bytes]) -> None:
    target.write(path, b"", append=False)
    for piece in pieces:
        target.write(path, piece, append=True)
