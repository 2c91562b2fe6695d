"""The steps of a write. Each can be undone from what the disk shows, wherever it was cut.

A step has two spare names: `new` for what it brings, and `old` for what it displaces.
"""

from __future__ import annotations

import errno
import os
from stat import S_IMODE, S_ISDIR

from snapcache.writing.attributes import read_attributes, user_attributes, write_attributes
from snapcache.writing.conflict_names import conflict_names
from snapcache.writing.entries import (
    CREATE,
    Readable,
    copy_content,
    is_folder,
    status_of,
)
from snapcache_store.files import remove_tree

# Mode, size and mtime. Inode numbers are left out, as not every file system keeps them.
Likeness = tuple[int, int, int]
_PIECE = 1 << 20


def likeness(status: os.stat_result | None) -> Likeness | None:
    if status is None:
        return None
    return status.st_mode, 0 if S_ISDIR(status.st_mode) else status.st_size, status.st_mtime_ns


class Removal:
    """Moves a file or a whole folder aside. `before` is what is there; `after`, what was staged."""

    def __init__(self, target: bytes, spare: bytes, before: Likeness | None) -> None:
        self.target = target
        self.spare = spare
        self.new, self.old = spare + b".new", spare + b".old"
        self.before = before
        self.after: Likeness | None = None

    def prepare(self) -> None:
        """Once `new` has been made."""

    def perform(self) -> None:
        _move(self.target, self.old)

    def undo(self, staged_ns: int) -> bool:
        """False if the user has put something in the way of `old`, which is then still there."""
        old, found = status_of(self.old), status_of(self.target)
        if old is None or (found and os.path.samestat(old, found)):
            return True
        if found and not self._may_merge(old, found):
            return False
        _move(self.old, self.target)
        return status_of(self.old) is None

    def keep_old(self) -> bytes:
        """Give `old` a name that lasts, and return that."""
        name = next(name for name in conflict_names(self.target) if status_of(name) is None)
        os.rename(self.old, name)
        return name

    def discard(self) -> None:
        for path in (self.new, self.old):
            if status_of(path):
                remove_tree(path)

    def _may_merge(self, old: os.stat_result, found: os.stat_result) -> bool:
        return is_folder(old) and is_folder(found)


class Placement(Removal):
    """Renames a staged file, link or whole folder to its name."""

    def prepare(self) -> None:
        self.after = likeness(os.lstat(self.new))

    def perform(self) -> None:
        if self.before and not self._link_old():
            _move(self.target, self.old)
        os.rename(self.new, self.target)

    def undo(self, staged_ns: int) -> bool:
        found = status_of(self.target)
        is_ours = likeness(found) == self.after and status_of(self.new) is None
        can_return = self.before is None or status_of(self.old) is not None
        if is_ours and can_return and not (is_folder(found) and self._was_edited(staged_ns)):
            os.rename(self.target, self.new)
        return super().undo(staged_ns)

    def _link_old(self) -> bool:
        """With a second link, the name is never empty for a moment."""
        assert self.before is not None and self.after is not None
        if S_ISDIR(self.before[0]) or S_ISDIR(self.after[0]):
            return False
        try:
            os.link(self.target, self.old, follow_symlinks=False)
        except OSError:
            return False  # no hard links here; a lasting fault will show again
        return True

    def _may_merge(self, old: os.stat_result, found: os.stat_result) -> bool:
        return status_of(self.new) is not None and super()._may_merge(old, found)

    def _was_edited(self, staged_ns: int) -> bool:
        pending = [self.target]
        while pending:
            try:
                entries = list(os.scandir(pending.pop()))
                if any(e.stat(follow_symlinks=False).st_ctime_ns > staged_ns for e in entries):
                    return True
            except PermissionError:
                continue
            pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        return False


class Overwriting(Removal):
    """Writes a staged file over one that keeps its inode, and so its owner and its hard links."""

    def prepare(self) -> None:
        self.after = likeness(os.lstat(self.new))
        with Readable(self.target):
            copy_content(self.target, self.old, CREATE)
            write_attributes(self.old, user_attributes(self.target))

    def perform(self) -> None:
        self._take(self.new, self.after)

    def undo(self, staged_ns: int) -> bool:
        found = status_of(self.target)
        if likeness(found) == self.before or not (status_of(self.old) and status_of(self.new)):
            return True
        if found is None or is_folder(found) or not self._holds_only_ours():
            return False
        self._take(self.old, self.before)
        return True

    def _take(self, source: bytes, wanted: Likeness | None) -> None:
        assert wanted is not None
        target, (mode, _, mtime_ns) = self.target, wanted
        if not os.access(target, os.R_OK | os.W_OK):
            os.chmod(target, S_IMODE(os.lstat(target).st_mode) | 0o600)
        with Readable(source):
            copy_content(source, target, os.O_WRONLY)
            attributes = read_attributes(source)
        for name in user_attributes(target).keys() - attributes.keys():
            os.removexattr(target, name)
        write_attributes(target, attributes)
        if os.lstat(target).st_mode != mode:
            os.chmod(target, S_IMODE(mode))
        try:
            os.utime(target, ns=(mtime_ns, mtime_ns))
        except PermissionError:
            pass  # another user's file, which the write has stamped

    def _holds_only_ours(self) -> bool:
        """Whether each byte is the old file's or the new one's, as after any cut of `_take`."""
        with (
            Readable(self.new),
            Readable(self.target),
            open(self.target, "rb") as present,
            open(self.old, "rb") as old,
            open(self.new, "rb") as new,
        ):
            sizes = [os.fstat(file.fileno()).st_size for file in (present, old, new)]
            while piece := present.read(_PIECE):
                one, other = (file.read(_PIECE)[: len(piece)] for file in (old, new))
                if piece not in (one, other) and not _is_blend(piece, one, other):
                    return False
        return sizes[0] >= min(sizes[1:])


KINDS = (Removal, Placement, Overwriting)


def _is_blend(piece: bytes, one: bytes, other: bytes) -> bool:
    return all(piece[n : n + 1] in (one[n : n + 1], other[n : n + 1]) for n in range(len(piece)))


def _move(source: bytes, target: bytes) -> None:
    """A rename that replaces nothing, and merges folders.

    In a container, a folder of the image can't be renamed. It goes file by file.
    """
    pending, emptied = [(source, target)], []
    while pending:
        source, target = pending.pop()
        status, found = os.lstat(source), status_of(target)
        if found is None:
            try:
                os.rename(source, target)
                continue
            except OSError as error:
                if error.errno != errno.EXDEV or not is_folder(status):
                    raise
            os.mkdir(target, 0o700)
            os.chmod(target, S_IMODE(status.st_mode) | 0o700)
        elif not (is_folder(status) and is_folder(found)):
            continue
        if status.st_mode & 0o700 != 0o700:
            os.chmod(source, S_IMODE(status.st_mode) | 0o700)
        emptied.append(source)
        pending += [(source + b"/" + name, target + b"/" + name) for name in os.listdir(source)]
    for folder in reversed(emptied):
        if not os.listdir(folder):
            os.rmdir(folder)
