"""Copies part of a stack to the disk, with modes, mtimes and attributes, and no hard link."""

from __future__ import annotations

import os
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.writing.attributes import read_attributes, write_attributes
from snapcache.writing.entries import CREATE, transfer
from snapcache_store.sharing import share_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.backends.stack import Stack

    Progress = Callable[[int], None]
    Relink = Callable[[bytes], bytes]


def copy_out(
    stack: Stack,
    path: bytes,
    target: bytes,
    progress: Progress = lambda size: None,
    *,
    relink: Relink = lambda text: text,
) -> int:
    """Copy a path (empty: the whole) to a free name, and count its files. No socket or device.

    `relink` gives the text of each link's copy.
    """
    source = stack.find(path) if path else stack.base
    if source is None:
        return 0
    mode = os.lstat(source).st_mode
    if not S_ISDIR(mode):
        if S_ISLNK(mode):
            copy_link(source, target, relink)
        elif S_ISREG(mode):
            progress(_copy_file(source, target))
        return int(S_ISREG(mode))
    os.mkdir(target, 0o700)
    folders, files = [(source, target)], []
    start = len(path) + bool(path)
    for child, entry in stack.walk(path):
        pair = (entry.path, target + b"/" + child[start:])
        if entry.is_file(follow_symlinks=False):
            files.append(pair)
        elif entry.is_dir(follow_symlinks=False):
            os.mkdir(pair[1], 0o700)
            folders.append(pair)
        elif entry.is_symlink():
            copy_link(*pair, relink)
    share_out(files, lambda pair: _copy_file(*pair), progress)
    for original, folder in reversed(folders):
        status = os.lstat(original)
        write_attributes(folder, read_attributes(original))
        os.chmod(folder, S_IMODE(status.st_mode))
        os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))
    return len(files)


def copy_link(source: bytes, target: bytes, relink: Relink) -> None:
    status = os.lstat(source)
    os.symlink(relink(os.readlink(source)), target)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _copy_file(source: bytes, target: bytes) -> int:
    original = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        status = os.fstat(original)
        clone = os.open(target, CREATE, 0o600)
        try:
            transfer(original, clone, status.st_size)
            write_attributes(target, read_attributes(source))
            os.fchmod(clone, S_IMODE(status.st_mode))
            os.utime(clone, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(clone)
    finally:
        os.close(original)
    return status.st_size
