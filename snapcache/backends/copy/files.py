"""Copies part of a stack to the disk, with modes, mtimes and attributes, and no hard link."""

from __future__ import annotations

import marshal
import os
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.writing.attributes import read_attributes, write_attributes
from snapcache.writing.entries import CREATE, transfer
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from snapcache.backends.stack import Stack

    Progress = Callable[[int], None]
    Relink = Callable[[bytes], bytes]
    # A source and its target.
    Pair = tuple[bytes, bytes]

# Forking costs about as much as copying 30 small files.
_FILES_PER_WORKER = 300
_MAX_WORKERS = 8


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
    _copy_files(files, progress)
    for original, folder in reversed(folders):
        status = os.lstat(original)
        write_attributes(folder, read_attributes(original))
        os.chmod(folder, S_IMODE(status.st_mode))
        os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))
    return len(files)


def _copy_files(files: Sequence[Pair], progress: Progress) -> None:
    """In processes: with calls this short, threads would spend their time waiting for the GIL."""
    count = max(1, min(os.cpu_count() or 1, _MAX_WORKERS, len(files) // _FILES_PER_WORKER))
    share = len(files) // count + 1
    workers = []
    try:
        for start in range(share, len(files), share):
            workers.append(_start_worker(files[start : start + share]))
        for pair in files[:share]:
            progress(_copy_file(*pair))
    finally:
        answers = [_await_worker(*worker) for worker in workers]
    for answer in answers:
        if not isinstance(answer, int):
            raise OSError(*answer)
        progress(answer)


def _start_worker(files: Sequence[Pair]) -> tuple[int, int]:
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        return pid, reader
    try:
        write_all(writer, marshal.dumps(sum(_copy_file(*pair) for pair in files)))
    except OSError as error:
        write_all(writer, marshal.dumps((error.errno, error.strerror, error.filename)))
    finally:
        os._exit(0)


def _await_worker(pid: int, reader: int) -> int | tuple[object, ...]:
    """The bytes that it copied, or the arguments of its OSError."""
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(pid, 0)
    return marshal.loads(answer) if answer else (0, "a copying process was killed")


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
