"""Brings a backend's differences to the workspace, and never overwrites a newer edit."""

from __future__ import annotations

import os
import shutil
import signal
import stat
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack
from itertools import count

from snapcache.backends.contract import Difference
from snapcache.backends.host_edits import HostEdits
from snapcache.backends.overlay.upper import Readable
from snapcache.backends.sameness import is_same
from snapcache.errors import SnapcacheError
from snapcache_store.files import staging_name

CONFLICT_SUFFIX = b".snapcache-conflict"
# With a number and the suffix, a name must fit in 255 bytes.
_LONGEST_STEM = 220


class ConflictError(SnapcacheError):
    def __init__(self, paths: Sequence[bytes]) -> None:
        shown = ", ".join(map(os.fsdecode, paths[:5])) + (", ..." if len(paths) > 5 else "")
        super().__init__(
            f"both the command and something else changed {shown}; yours is kept, and the "
            f"command's version, if any, is beside it as *{CONFLICT_SUFFIX.decode()}"
        )
        self.paths = paths


def write_back(
    differences: Sequence[Difference],
    workspace: bytes,
    since_ns: int | Callable[[bytes], int],
    in_place: Container[bytes] = (),
    *,
    folders: Mapping[bytes, int] | None = None,
) -> None:
    """A file that someone else has changed since `since_ns`, which may vary by path, is a conflict.

    `folders` is for HostEdits. Files named by `in_place` keep their inode, and so their hard links.
    All that is not in conflict is applied before ConflictError is raised.
    """
    host_edits = HostEdits(workspace, folders or {})
    # Half of the changes would be worse than a late Ctrl-C.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        # Look at everything first: our own writes move the ctime of folders and hard links.
        found = {path: host_edits.find(path) for path, _ in differences}
        newer = {
            path
            for path, status in found.items()
            if status and not stat.S_ISDIR(status.st_mode)
            if host_edits.is_newer(path, since_ns(path) if callable(since_ns) else since_ns)
        }
        conflicts = _Writer(differences, workspace, found, newer, in_place).apply()
    except OSError as error:
        raise SnapcacheError(
            f"the command's changes can't be written to {os.fsdecode(error.filename or workspace)} "
            f"({error.strerror}); mend that, and run it again"
        ) from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if conflicts:
        raise ConflictError(conflicts)


class _Writer:
    """`found` is what the workspace has at each path; `newer` are its files that must stay."""

    def __init__(
        self,
        differences: Sequence[Difference],
        workspace: bytes,
        found: Mapping[bytes, os.stat_result | None],
        newer: Container[bytes],
        in_place: Container[bytes],
    ) -> None:
        self._sources = {path: source for path, source in differences if source is not None}
        self._deleted = [path for path, source in differences if source is None]
        self._root = workspace + b"/"
        self._found = found
        self._newer = newer
        self._in_place = in_place
        self._borrowed = ExitStack()
        self._written: dict[tuple[int, int], bytes] = {}
        # Where each folder that met a conflicting file has gone. None: it was there already.
        self._diverted: dict[bytes, bytes | None] = {}
        self._folder_modes: dict[bytes, int] = {}
        self._conflicts: set[bytes] = set()

    def apply(self) -> list[bytes]:
        """Returns the paths that are in conflict."""
        for path in reversed(self._deleted):
            self._delete(path)
        with self._borrowed:
            for path, source in self._sources.items():
                self._bring(path, source)
        for target, mode in sorted(self._folder_modes.items(), reverse=True):
            if os.path.isdir(target) and not os.path.islink(target):
                os.chmod(target, mode)
        return sorted(self._conflicts)

    def _open_folder_of(self, target: bytes) -> None:
        folder = os.path.dirname(target)
        if not os.access(folder, os.W_OK | os.X_OK):
            mode = stat.S_IMODE(os.stat(folder).st_mode)
            self._folder_modes.setdefault(folder, mode)
            os.chmod(folder, mode | 0o700)

    def _delete(self, path: bytes) -> bool:
        found, target = self._found[path], self._root + path
        if found is None:
            return True
        is_folder = stat.S_ISDIR(found.st_mode)
        if os.listdir(target) if is_folder else path in self._newer:
            self._conflicts.add(path)
            return False
        self._open_folder_of(target)
        (os.rmdir if is_folder else os.unlink)(target)
        return True

    def _bring(self, path: bytes, source: bytes) -> None:
        status, found = os.lstat(source), self._found[path]
        parent, name = os.path.split(path)
        folder = self._diverted.get(parent, self._root + parent)
        target = folder and folder.rstrip(b"/") + b"/" + name
        if target and found and stat.S_IFMT(found.st_mode) != stat.S_IFMT(status.st_mode):
            target, found = target if self._delete(path) else self._beside(path), None
        elif target and path in self._newer:
            if is_same(source, target):
                return
            self._conflicts.add(path)
            target, found = self._beside(path), None
        if stat.S_ISDIR(status.st_mode):
            self._borrowed.enter_context(Readable(source))
            if target != self._root + path:
                self._diverted[path] = target
            if target:
                self._bring_folder(status, target, found)
        elif target:
            self._bring_file(path, source, status, target, found)

    def _beside(self, path: bytes) -> bytes | None:
        """A free name for the command's version of a path; None if an earlier try has left it."""
        folder, name = os.path.split(self._root + path)
        parts = {b"": self._sources[path]}
        if stat.S_ISDIR(os.lstat(parts[b""]).st_mode):
            below = path + b"/"
            parts |= {p[len(path) :]: s for p, s in self._sources.items() if p.startswith(below)}
        for number in count(1):
            stem = name[:_LONGEST_STEM] + (b".%d" % number if number > 1 else b"")
            candidate = folder + b"/" + stem + CONFLICT_SUFFIX
            if not os.path.lexists(candidate):
                return candidate
            if all(is_same(source, candidate + rest) for rest, source in parts.items()):
                break
        return None

    def _bring_folder(
        self, status: os.stat_result, target: bytes, found: os.stat_result | None
    ) -> None:
        if found is None:
            self._open_folder_of(target)
            os.mkdir(target, status.st_mode & 0o777 | 0o700)
        if found is None or found.st_mode != status.st_mode:
            self._folder_modes[target] = stat.S_IMODE(status.st_mode)

    def _bring_file(
        self,
        path: bytes,
        source: bytes,
        status: os.stat_result,
        target: bytes,
        found: os.stat_result | None,
    ) -> None:
        twin = self._written.get((status.st_dev, status.st_ino))
        if status.st_nlink > 1:
            self._written.setdefault((status.st_dev, status.st_ino), target)
        if found is not None and twin is None:
            # Opening a file for writing copies it up, even if nothing is written.
            if found.st_mtime_ns == status.st_mtime_ns and is_same(source, target):
                return
            if path in self._in_place and stat.S_ISREG(status.st_mode):
                if not os.access(target, os.W_OK):
                    os.chmod(target, stat.S_IMODE(found.st_mode) | 0o200)
                _copy(source, status, target)
                return
        self._open_folder_of(target)
        fresh = target
        if found is not None:
            fresh = staging_name(os.path.dirname(target))
        try:
            if twin is not None:
                os.link(twin, fresh, follow_symlinks=False)
            else:
                _copy(source, status, fresh)
            if fresh != target:
                os.rename(fresh, target)
        finally:
            if fresh != target and os.path.lexists(fresh):
                os.unlink(fresh)


def _copy(source: bytes, status: os.stat_result, target: bytes) -> None:
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    else:
        if stat.S_ISREG(status.st_mode):
            # Made first, so that a private file is never open to others.
            flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
            os.close(os.open(target, flags, status.st_mode & 0o777 | 0o200))
            with Readable(source):
                shutil.copyfile(source, target)
        else:
            os.mknod(target, status.st_mode, status.st_rdev)
        if os.geteuid() == 0 and os.lstat(target).st_uid != status.st_uid:
            os.chown(target, status.st_uid, status.st_gid)
        if os.lstat(target).st_mode != status.st_mode:
            os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
