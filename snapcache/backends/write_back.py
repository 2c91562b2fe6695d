"""Brings a backend's differences to the workspace, and never overwrites a newer edit."""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
from collections.abc import Container, Sequence
from contextlib import ExitStack

from snapcache.backends.contract import Difference
from snapcache.backends.upper import Readable
from snapcache.errors import SnapcacheError

CONFLICT_SUFFIX = b".snapcache-conflict"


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
    since_ns: int,
    in_place: Container[bytes] = (),
) -> None:
    """A path whose ctime is at least `since_ns` was changed by someone else: a conflict.

    Files named by `in_place` keep their inode, and so their hard links. All that is not in conflict
    is applied before ConflictError is raised.
    """
    try:
        with ExitStack() as borrowed:
            writer = _Writer(workspace, since_ns, in_place, borrowed)
            writer.apply(differences)
    except OSError as error:
        raise SnapcacheError(
            f"the command's changes can't be written to {os.fsdecode(error.filename or workspace)} "
            f"({error.strerror}); mend that, and run it again"
        ) from error
    if writer.conflicts:
        raise ConflictError(sorted(writer.conflicts))


class _Writer:
    def __init__(
        self, workspace: bytes, since_ns: int, in_place: Container[bytes], borrowed: ExitStack
    ) -> None:
        self._root = workspace + b"/"
        self._since_ns = since_ns
        self._in_place = in_place
        self._borrowed = borrowed
        self._found: dict[bytes, os.stat_result | None] = {}
        self._written: dict[tuple[int, int], bytes] = {}
        # Folders that went beside a conflicting file, with all that they hold.
        self._diverted: dict[bytes, bytes] = {}
        self._folder_modes: dict[bytes, int] = {}
        self.conflicts: set[bytes] = set()

    def apply(self, differences: Sequence[Difference]) -> None:
        # Look at everything first: our own writes move the ctime of hard links.
        for path, _ in differences:
            self._find(path)
        for path, source in reversed(differences):
            if source is None:
                self._delete(path)
        for path, source in differences:
            if source is not None:
                self._bring(path, source)
        for target, mode in sorted(self._folder_modes.items(), reverse=True):
            if os.path.isdir(target) and not os.path.islink(target):
                os.chmod(target, mode)

    def _find(self, path: bytes) -> os.stat_result | None:
        """What is at a path, if it is reached through folders alone."""
        if path not in self._found:
            parent = os.path.dirname(path)
            above = self._find(parent) if parent else None
            try:
                is_reachable = not parent or (above and stat.S_ISDIR(above.st_mode))
                self._found[path] = os.lstat(self._root + path) if is_reachable else None
            except FileNotFoundError:
                self._found[path] = None
        return self._found[path]

    def _is_newer(self, path: bytes) -> bool:
        """Files in a folder that was moved into place keep their times; its ctime alone moves."""
        found = self._found[path]
        if found is not None and found.st_ctime_ns >= self._since_ns:
            return True
        while path := os.path.dirname(path):
            above = self._found[path]
            if above and self._since_ns <= above.st_ctime_ns != above.st_mtime_ns:
                return True
        return False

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
        if os.listdir(target) if is_folder else self._is_newer(path):
            self.conflicts.add(path)
            return False
        self._open_folder_of(target)
        (os.rmdir if is_folder else os.unlink)(target)
        return True

    def _bring(self, path: bytes, source: bytes) -> None:
        status, found = os.lstat(source), self._found[path]
        parent, name = os.path.split(path)
        target = self._diverted.get(parent, self._root + parent).rstrip(b"/") + b"/" + name
        is_folder = stat.S_ISDIR(status.st_mode)
        if is_folder:
            self._borrowed.enter_context(Readable(source))
        if found is not None and stat.S_IFMT(found.st_mode) != stat.S_IFMT(status.st_mode):
            target, found = target if self._delete(path) else _beside(target), None
        if is_folder:
            if target != self._root + path:
                self._diverted[path] = target
            if found is None:
                self._open_folder_of(target)
                os.mkdir(target, status.st_mode & 0o777 | 0o700)
            if found is None or found.st_mode != status.st_mode:
                self._folder_modes[target] = stat.S_IMODE(status.st_mode)
            return
        with Readable(source):
            if found is not None and self._is_newer(path):
                if _is_same(source, status, target, found):
                    return
                self.conflicts.add(path)
                target, found = _beside(target), None
            self._bring_file(path, source, status, target, found)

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
            if found.st_mtime_ns == status.st_mtime_ns and _is_same(source, status, target, found):
                return
            if path in self._in_place and stat.S_ISREG(status.st_mode):
                if not os.access(target, os.W_OK):
                    os.chmod(target, stat.S_IMODE(found.st_mode) | 0o200)
                _copy(source, status, target)
                return
        self._open_folder_of(target)
        fresh = target
        if found is not None:
            fresh = b"%s/.snapcache-%s" % (os.path.dirname(target), os.urandom(6).hex().encode())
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
            os.close(
                os.open(
                    target, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, status.st_mode & 0o777 | 0o200
                )
            )
            shutil.copyfile(source, target)
        else:
            os.mknod(target, status.st_mode, status.st_rdev)
        if os.geteuid() == 0 and os.lstat(target).st_uid != status.st_uid:
            os.chown(target, status.st_uid, status.st_gid)
        if os.lstat(target).st_mode != status.st_mode:
            os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _is_same(source: bytes, status: os.stat_result, target: bytes, found: os.stat_result) -> bool:
    if status.st_mode != found.st_mode:
        return False
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(source) == os.readlink(target)
    return os.access(target, os.R_OK) and filecmp.cmp(source, target, shallow=False)


def _beside(target: bytes) -> bytes:
    """A free name for the command's version of a conflicting path."""
    folder, name = os.path.split(target)
    stem = folder + b"/" + name[:220]
    candidate, count = stem + CONFLICT_SUFFIX, 1
    while os.path.lexists(candidate):
        count += 1
        candidate = b"%s.%d%s" % (stem, count, CONFLICT_SUFFIX)
    return candidate
