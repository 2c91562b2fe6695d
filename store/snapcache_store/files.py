"""Small file operations that the standard library lacks, or is slow to import."""

from __future__ import annotations

import errno
import os
import stat
from _struct import Struct

_pack_signature = Struct("<QqIdd").pack
_pack_nanoseconds = Struct("<II").pack

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def signature(status: os.stat_result) -> bytes:
    """What must stay equal for a file to count as unchanged.

    The path stands in for the device, whose number differs in every overlay mount of one file.
    """
    return _pack_signature(
        status.st_ino, status.st_size, status.st_mode, status.st_mtime, status.st_ctime
    ) + _pack_nanoseconds(status.st_mtime_ns & 0xFFFFFFFF, status.st_ctime_ns & 0xFFFFFFFF)


def read_or_empty(path: str | bytes) -> bytes:
    """For a small file whose absence, or any other fault, is no error."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def write_all(descriptor: int, data: bytes) -> None:
    written = 0
    while written < len(data):
        try:
            written += os.write(descriptor, memoryview(data)[written:] if written else data)
        except BlockingIOError:
            # Another process that shares the stream may have made it non-blocking.
            import select

            select.select([], [descriptor], [])


def sync_folder(path: bytes) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folders(path: bytes, *, sync: bool) -> None:
    """Each new folder is private. With `sync`, its name survives a power cut."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path) or b"."
    make_folders(parent, sync=sync)
    try:
        os.mkdir(path, 0o700)
        inherit_owner(path)
    except FileExistsError:
        pass
    if sync:
        sync_folder(parent)


def inherit_owner(path: bytes) -> None:
    """What root has made in another user's folder becomes that user's. It never fails."""
    try:
        if not os.geteuid() and os.stat(os.path.dirname(path)).st_uid:
            from snapcache_store.ownership import hand_over

            hand_over(path)
    except OSError:
        pass


def open_own(path: bytes, flags: int) -> int:
    """Open a private file in a store, and make it if it is missing."""
    try:
        return os.open(path, flags)
    except FileNotFoundError:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    inherit_owner(path)
    return descriptor


def partial_name(path: bytes) -> bytes:
    """Where to make what will be renamed to `path`. Collection clears what is left there."""
    return b"%s.%s.partial" % (path, os.urandom(6).hex().encode())


def staging_name(folder: bytes) -> bytes:
    """As `partial_name`, for a folder of the user's: hidden, and never too long."""
    return os.path.join(folder, b".snapcache-" + os.urandom(6).hex().encode())


def write_atomically(path: bytes, data: bytes, *, sync: bool) -> None:
    """A private file, whole or not at all."""
    folder, partial = os.path.dirname(path), partial_name(path)
    make_folders(folder, sync=sync)
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        write_all(descriptor, data)
        if sync:
            os.fsync(descriptor)
        inherit_owner(partial)
        os.rename(partial, path)
    except BaseException:
        remove_tree(partial)
        raise
    finally:
        os.close(descriptor)
    if sync:
        sync_folder(folder)


def remove_tree(path: bytes) -> None:
    """Remove whatever is at a path, read-only folders too. Links are not followed.

    No tree is too deep: it holds one descriptor, uses no long path, and does not recurse.
    """
    try:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            _empty_folder(path)
            os.rmdir(path)
        else:
            os.unlink(path)
    except FileNotFoundError:
        pass


def _empty_folder(path: bytes) -> None:
    folder = _open_to_empty(path, None)
    # For each folder above the open one: its status, and its subfolders that are still there.
    above: list[tuple[os.stat_result, list[str]]] = []
    try:
        subfolders = _remove_files(folder)
        while subfolders or above:
            left = folder
            try:
                if subfolders:
                    status = os.fstat(folder)
                    folder = _open_to_empty(subfolders[-1], folder)
                    above.append((status, subfolders))
                    subfolders = _remove_files(folder)
                else:
                    status, subfolders = above.pop()
                    folder = os.open("..", _FOLDER_FLAGS, dir_fd=folder)
                    if not os.path.samestat(status, os.fstat(folder)):
                        raise OSError(errno.EBUSY, "a folder in it was moved meanwhile", path)
                    os.rmdir(subfolders[-1], dir_fd=folder)
                    subfolders.pop()
            except FileNotFoundError:
                del subfolders[-1:]  # another process is removing it too
            finally:
                if left != folder:
                    os.close(left)
    finally:
        os.close(folder)


def _open_to_empty(name: str | bytes, parent: int | None) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, _FOLDER_FLAGS, dir_fd=parent)


def _remove_files(folder: int) -> list[str]:
    """Returns the names of the subfolders."""
    subfolders = []
    for entry in list(os.scandir(folder)):
        try:
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            else:
                os.unlink(entry.name, dir_fd=folder)
        except FileNotFoundError:
            pass
    return subfolders


def current_umask() -> int:
    """Read from /proc where there is one: setting it to learn it would race with other threads."""
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            return int(status.read(256).split(b"\nUmask:\t")[1][:4], 8)
    except (OSError, IndexError):
        umask = os.umask(0o077)
        os.umask(umask)
        return umask
