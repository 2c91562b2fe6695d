"""Writes trees to the disk, with their recorded mtimes.

Everything is created exclusively, so nothing that is there is overwritten or written through.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator

from snapcache_store.blobs import Blobs
from snapcache_store.digest import Digest
from snapcache_store.entries import CHUNK_LIMIT, INLINE_LIMIT, TABLE, content_of
from snapcache_store.errors import DamagedError
from snapcache_store.files import write_all
from snapcache_store.holes import write_with_holes
from snapcache_store.sharing import share_out
from snapcache_store.store import Store
from snapcache_store.trees import FILE, LINK, Entry, measure_tree, read_tree

# Called with the size of each file that is done.
Progress = Callable[[int], None]
# What waits in memory to be written.
_MOST_FILES, _MOST_BYTES = 10_000, 48 << 20


def restore_tree(
    store: Store, tree: Digest, folder: bytes, *, progress: Progress | None = None
) -> None:
    """Into a folder that holds none of its names. The whole tree is checked first."""
    check_room(folder, measure_tree(store.blobs, tree).size)
    unpacker = Unpacker(store.blobs, progress)
    for entry in read_tree(store.blobs, tree):
        unpacker.add(entry, folder + b"/" + entry.name)
    unpacker.finish()


def check_room(folder: bytes, size: int) -> None:
    disk = os.statvfs(folder)
    # A file system with no limit states no blocks.
    if disk.f_blocks and size > disk.f_bfree * disk.f_frsize:
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} for {size >> 20:,} MiB", folder)


class Unpacker:
    """For entries of a tree that has been measured. They are whole only after `finish`."""

    def __init__(self, blobs: Blobs, progress: Progress | None) -> None:
        self._blobs = blobs
        self._progress = progress or (lambda size: None)
        self._files: list[tuple[bytes, Entry]] = []
        self._bytes = 0
        self._folders: list[tuple[bytes, Entry]] = []

    def add(self, entry: Entry, path: bytes) -> None:
        """A file, a link or a whole folder, under a free name."""
        if entry.kind == FILE and entry.size > CHUNK_LIMIT:
            _create_file(path, entry, _sized(self._blobs.stream(entry.digest), entry))
            self._progress(entry.size)
        elif entry.kind == FILE:
            self._files.append((path, entry))
            self._bytes += min(entry.size, INLINE_LIMIT)
            if len(self._files) >= _MOST_FILES or self._bytes >= _MOST_BYTES:
                self._write_files()
        elif entry.kind == LINK:
            os.symlink(entry.content, path)
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
        else:
            os.mkdir(path, 0o700)
            for child in read_tree(self._blobs, entry.digest):
                self.add(child, path + b"/" + child.name)
            self._folders.append((path, entry))

    def finish(self) -> None:
        self._write_files()
        for path, entry in self._folders:
            os.chmod(path, entry.mode)
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))

    def _write_files(self) -> None:
        blobs, files, self._files, self._bytes = self._blobs, self._files, [], 0
        stored = blobs.database.get_many([TABLE + entry.content for _, entry in files])

        def write(number: int) -> int:
            path, entry = files[number]
            digest = Digest(entry.content)
            content = content_of(digest, blobs.with_payload(digest, stored[number]))
            if len(content) != entry.size:
                raise _wrong_size(entry)
            _create_file(path, entry, (content,))
            return entry.size

        try:
            share_out(range(len(files)), write, self._progress)
        except DamagedError:
            # Read in the usual way, a damaged blob is also forgotten.
            for _ in blobs.get_many([entry.digest for _, entry in files]):
                pass
            raise


def _create_file(path: bytes, entry: Entry, pieces: Iterable[bytes]) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if entry.size > INLINE_LIMIT:
            write_with_holes(descriptor, pieces)
        else:
            write_all(descriptor, b"".join(pieces))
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
        raise _wrong_size(entry)


def _wrong_size(entry: Entry) -> DamagedError:
    return DamagedError(f"a tree states the wrong size for {entry.name!r}")
