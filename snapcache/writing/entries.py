"""Copies one file, link or pipe, with all that describes it."""

from __future__ import annotations

import os
import sys
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.writing.attributes import read_attributes, write_attributes
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_SMALLEST_SPARSE = 64 << 10


def copy_entry(
    source: bytes, status: os.stat_result, target: bytes, attributes: Mapping[str, bytes] = {}
) -> list[str]:
    """To a free name, with these further attributes. Returns the attributes that were refused."""
    if S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif S_ISREG(status.st_mode):
        copy_content(source, target, CREATE)
    else:
        os.mknod(target, status.st_mode, status.st_rdev)
    return describe_like(target, status, {**attributes, **read_attributes(source)})


def describe_like(
    target: bytes, status: os.stat_result, attributes: Mapping[str, bytes]
) -> list[str]:
    """Give it that owner, mode and mtime. Returns the attributes that were refused."""
    # In this order: a new owner clears capabilities and setuid, and a mode may forbid attributes.
    if os.geteuid() == 0 and os.lstat(target).st_uid != status.st_uid:
        os.chown(target, status.st_uid, status.st_gid, follow_symlinks=False)
    refused = write_attributes(target, attributes)
    if not S_ISLNK(status.st_mode) and os.lstat(target).st_mode != status.st_mode:
        os.chmod(target, S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    return refused


def copy_content(source: bytes, target: bytes, flags: int) -> None:
    """A new file is private. One that exists is cut last, so it never needs its blocks twice."""
    original = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        clone = os.open(target, flags | os.O_NOFOLLOW, 0o600)
        try:
            transfer(original, clone, os.fstat(original).st_size)
            if not flags & os.O_EXCL:
                os.ftruncate(clone, os.lseek(clone, 0, os.SEEK_CUR))
        finally:
            os.close(clone)
    finally:
        os.close(original)


def transfer(original: int, clone: int, size: int) -> None:
    if (
        size > _SMALLEST_SPARSE
        and os.fstat(original).st_blocks * 512 < size // 2
        and not os.fstat(clone).st_size
    ):
        from snapcache_store.holes import write_with_holes

        write_with_holes(clone, iter(lambda: os.read(original, 1 << 20), b""))
        return
    if sys.platform == "linux":
        try:
            # This shares blocks where the file system can.
            while size > 0 and (done := os.copy_file_range(original, clone, size)):
                size -= done
        except OSError:
            pass  # another file system; a lasting fault will show again below
    while size > 0 and (data := os.read(original, 1 << 20)):
        write_all(clone, data)
        size -= len(data)


def sync_files(paths: Sequence[bytes]) -> None:
    """All are sent on their way first, so that the file system can commit them together."""
    for is_waiting in (False, True) if sys.platform == "linux" else (True,):
        for path in paths:
            with Readable(path):
                descriptor = os.open(path, os.O_RDONLY)
            try:
                if is_waiting:
                    os.fsync(descriptor)
                else:
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            finally:
                os.close(descriptor)


def status_of(path: bytes) -> os.stat_result | None:
    """None only if nothing is there: a fault of the disk is raised."""
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


class Spellings:
    """Where names ignore case, `Readme` is found though the folder has only `README`."""

    def __init__(self) -> None:
        self._names: dict[bytes, set[bytes]] = {}

    def status_of(self, path: bytes) -> os.stat_result | None:
        """None unless the folder has that very name."""
        status, (folder, name) = status_of(path), os.path.split(path)
        if status is None or name in (b"", b"."):
            return status
        if name not in self._names.get(folder, ()):
            try:
                self._names[folder] = set(os.listdir(folder))
            except PermissionError:
                return status
        return status if name in self._names[folder] else None


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and S_ISDIR(status.st_mode)


class Readable:
    """Lends us access to a file or folder of ours whose mode denies it."""

    _FOLDER_BITS = 0o500

    def __init__(self, path: bytes) -> None:
        self._path = path
        self._mode = os.lstat(path).st_mode
        self._needed = self._FOLDER_BITS if S_ISDIR(self._mode) else 0o400

    def __enter__(self) -> None:
        if self._mode & self._needed != self._needed:
            os.chmod(self._path, S_IMODE(self._mode) | self._needed)

    def __exit__(self, *_: object) -> None:
        if self._mode & self._needed != self._needed:
            os.chmod(self._path, S_IMODE(self._mode))


class Writable(Readable):
    """For a folder."""

    _FOLDER_BITS = 0o700


class Loans:
    """Keeps any number of paths Readable until its `with` block ends."""

    def __enter__(self) -> Loans:
        self._loans: list[Readable] = []
        return self

    def __exit__(self, *_: object) -> None:
        while self._loans:
            self._loans.pop().__exit__()

    def add(self, path: bytes) -> None:
        (loan := Readable(path)).__enter__()
        self._loans.append(loan)
