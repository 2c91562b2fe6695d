"""Moves whole folders between the disk and the store."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from snapcache_store.digest import Digest
from snapcache_store.entries import INLINE_LIMIT
from snapcache_store.errors import DamagedError, StoreError, UnsafeTreeError
from snapcache_store.files import signature, write_all
from snapcache_store.holes import write_with_holes
from snapcache_store.store import Store
from snapcache_store.trees import (
    FILE,
    FOLDER,
    LINK,
    MAX_DEPTH,
    MODE_MASKS,
    Entry,
    encode_tree,
    measure_tree,
    read_tree,
)
from snapcache_store.writer import BlobWriter

# Called with the size of each file that is done.
Progress = Callable[[int], None]
# Asked about each relative path; False leaves it out, with all that is below it.
Selector = Callable[[bytes, os.stat_result], bool]


def save_folder(
    store: Store,
    folder: bytes,
    *,
    select: Selector | None = None,
    progress: Progress | None = None,
    use_stat_cache: bool = True,
) -> Digest:
    """Store a folder as a tree. Sockets, FIFOs and devices are left out."""
    # What is reported saved must not rest on a blob that has decayed since it was stored.
    is_stored = store.blobs.is_sound if store.blobs.durable else store.blobs.has

    def save_file(writer: BlobWriter, path: bytes, status: os.stat_result) -> Digest:
        digest = store.stat_cache.lookup(path, status) if use_stat_cache else None
        if digest is None or not is_stored(digest):
            digest, after = writer.add_file(path, status.st_size)
            if signature(after) != signature(status):
                raise StoreError(f"{os.fsdecode(path)} changed while it was being saved")
            if use_stat_cache:
                store.stat_cache.remember(path, status, digest)
        if progress:
            progress(status.st_size)
        return digest

    def save(writer: BlobWriter, prefix: bytes) -> Digest:
        if prefix.count(b"/") > MAX_DEPTH:
            raise UnsafeTreeError(f"the folder is nested deeper than {MAX_DEPTH} folders")
        entries = []
        for name in os.listdir(folder + b"/" + prefix):
            path = folder + b"/" + prefix + name
            status = os.lstat(path)
            content: bytes
            if select and not select(prefix + name, status):
                continue
            if stat.S_ISREG(status.st_mode):
                kind, content, size = FILE, save_file(writer, path, status), status.st_size
            elif stat.S_ISDIR(status.st_mode):
                kind, content, size = FOLDER, save(writer, prefix + name + b"/"), 0
            elif stat.S_ISLNK(status.st_mode):
                kind, content, size = LINK, os.readlink(path), 0
            else:
                continue
            mode = status.st_mode & MODE_MASKS[kind]
            entries.append(Entry(name, kind, mode, content, size, status.st_mtime_ns))
        return writer.add(encode_tree(entries))

    with store.blobs.writer() as writer:
        tree = save(writer, b"")
    measure_tree(store.blobs, tree)  # refuse now what could never be restored
    return tree


def restore_tree(
    store: Store, tree: Digest, folder: bytes, *, progress: Progress | None = None
) -> None:
    """Write a tree, with its recorded mtimes, into a folder that holds none of its names.

    The whole tree is checked first. Everything is created exclusively, so nothing that is there
    is overwritten or written through.
    """

    def restore(subtree: Digest, parent: bytes) -> None:
        entries = read_tree(store.blobs, subtree)
        small = [entry for entry in entries if entry.kind == FILE and entry.size <= INLINE_LIMIT]
        contents = store.blobs.get_many([entry.digest for entry in small])
        for entry in entries:
            path = parent + b"/" + entry.name
            times = (entry.mtime_ns, entry.mtime_ns)
            if entry.kind == FILE:
                is_small = entry.size <= INLINE_LIMIT
                pieces = (next(contents),) if is_small else store.blobs.stream(entry.digest)
                _create_file(path, entry, pieces)
                if progress:
                    progress(entry.size)
            elif entry.kind == LINK:
                os.symlink(entry.content, path)
                os.utime(path, ns=times, follow_symlinks=False)
            else:
                os.mkdir(path, 0o700)
                restore(entry.digest, path)
                os.chmod(path, entry.mode)
                os.utime(path, ns=times)

    _check_room(folder, measure_tree(store.blobs, tree).size)
    restore(tree, folder)


def restore_entry(
    store: Store, entry: Entry, path: bytes, *, progress: Progress | None = None
) -> None:
    """As `restore_tree`, for one file, link or folder, under a free name."""
    if entry.kind == FILE:
        _create_file(path, entry, store.blobs.stream(entry.digest))
        if progress:
            progress(entry.size)
        return
    if entry.kind == LINK:
        os.symlink(entry.content, path)
    else:
        os.mkdir(path, 0o700)
        restore_tree(store, entry.digest, path, progress=progress)
        os.chmod(path, entry.mode)
    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


def _check_room(folder: bytes, size: int) -> None:
    disk = os.statvfs(folder)
    # A file system with no limit states no blocks.
    if disk.f_blocks and size > disk.f_bfree * disk.f_frsize:
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} for {size >> 20:,} MiB", folder)


def _create_file(path: bytes, entry: Entry, pieces: Iterable[bytes]) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if entry.size > INLINE_LIMIT:
            write_with_holes(descriptor, _sized(pieces, entry))
        else:
            write_all(descriptor, b"".join(_sized(pieces, entry)))
        os.fchmod(descriptor, entry.mode)
        os.utime(descriptor, ns=(entry.mtime_ns, entry.mtime_ns))
    finally:
        os.close(descriptor)


def _sized(pieces: Iterable[bytes], entry: Entry) -> Iterator[bytes]:
    remaining = entry.size
    for piece in pieces:
        remaining -= len(piece)
        if remaining < 0:
            break
        yield piece
    if remaining:
        raise DamagedError(f"a tree states the wrong size for {entry.name!r}")
