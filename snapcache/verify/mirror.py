"""Copies a tree as exactly as its user may, and puts the copy back after a command has used it.

The backends' own copying is not used: it is part of what is being checked.
"""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable, Container
from contextlib import suppress

from snapcache.host.clock import file_clock_after
from snapcache.verify.result import check_depth, walk
from snapcache_store.files import remove_tree

_LARGEST_EDITED = 16 << 20

Stamp = tuple[int, ...]


def stamp_of(status: os.stat_result) -> Stamp:
    """Empty for a folder, whose content has stamps of its own."""
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Mirror:
    """The source is only ever read. Folders in `emptied` are copied without their content.

    `edit` rewrites the text of each link and each text file on its way.
    """

    def __init__(
        self,
        source: bytes,
        target: bytes,
        *,
        emptied: Container[bytes] = (),
        edit: Callable[[bytes], bytes] | None = None,
    ) -> None:
        self._source = source
        self.target = target
        self._emptied = emptied
        self._edit = edit
        self._twins: dict[tuple[int, int], bytes] = {}
        self._stamps: dict[bytes, Stamp] = {}
        # What each path of the source was when it was copied.
        self._source_stamps: dict[bytes, Stamp] = {}

    def refresh(self) -> None:
        """Make the target equal to the source, copying only what is missing or has changed."""
        if not os.path.isdir(self.target) or os.path.islink(self.target):
            remove_tree(self.target)
            os.makedirs(self.target)
        self._twins = {}
        self._fill(b"", os.stat(self._source), self._prune(b""))
        self._stamps = {path: stamp_of(status) for path, status in walk(self.target)}
        file_clock_after(time.time_ns())  # any later write now shows in a stamp

    def is_untouched(self, path: bytes, status: os.stat_result) -> bool:
        return self._stamps.get(path) == stamp_of(status)

    def changed_in_source(self) -> list[bytes]:
        """The copied paths that are no longer as they were, or have gained a neighbour."""
        changed = []
        for path, stamp in self._source_stamps.items():
            try:
                if stamp_of(os.lstat(self._source + b"/" + path)) != stamp:
                    changed.append(path)
                elif not stamp:
                    prefix = path and path + b"/"
                    names = (prefix + name for name in self._names_in(prefix))
                    changed += [name for name in names if name not in self._source_stamps]
            except OSError:
                changed.append(path)
        return sorted(changed)

    def _prune(self, prefix: bytes) -> set[bytes]:
        """Remove all that has changed. Returns the paths that stay."""
        folder, kept = self.target + b"/" + prefix, set()
        os.chmod(folder.rstrip(b"/"), 0o700)
        for name in os.listdir(folder):
            path, status = prefix + name, os.lstat(folder + name)
            if not self.is_untouched(path, status):
                remove_tree(folder + name)
                continue
            kept.add(path)
            if stat.S_ISDIR(status.st_mode):
                kept |= self._prune(path + b"/")
        return kept

    def _fill(self, prefix: bytes, folder_status: os.stat_result, kept: set[bytes]) -> None:
        check_depth(prefix)
        self._source_stamps[prefix[:-1]] = ()
        for name in self._names_in(prefix):
            path = prefix + name
            source, target = self._source + b"/" + path, self.target + b"/" + path
            # An editor's or git's temporary file may vanish under us.
            with suppress(FileNotFoundError):
                status = os.lstat(source)
                if stat.S_ISDIR(status.st_mode):
                    os.makedirs(target, 0o700, exist_ok=True)
                    self._fill(path + b"/", status, kept)
                elif path not in kept:
                    self._copy(source, status, target)
                self._source_stamps[path] = stamp_of(status)
        _copy_attributes(self._source + b"/" + prefix, folder_status, self.target + b"/" + prefix)

    def _names_in(self, prefix: bytes) -> list[bytes]:
        folder = self._source + b"/" + prefix
        if prefix[:-1] in self._emptied or not os.access(folder, os.R_OK | os.X_OK):
            return []
        return os.listdir(folder)

    def _copy(self, source: bytes, status: os.stat_result, target: bytes) -> None:
        if status.st_nlink > 1:
            twin = self._twins.setdefault((status.st_dev, status.st_ino), target)
            if twin != target:
                os.link(twin, target, follow_symlinks=False)
                return
        if stat.S_ISLNK(status.st_mode):
            text = os.readlink(source)
            os.symlink(self._edit(text) if self._edit else text, target)
        elif not stat.S_ISREG(status.st_mode):
            os.mknod(target, status.st_mode, status.st_rdev)
        elif os.access(source, os.R_OK):
            self._copy_bytes(source, status.st_size, target)
        else:
            os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0))
        _copy_attributes(source, status, target)

    def _copy_bytes(self, source: bytes, size: int, target: bytes) -> None:
        with open(source, "rb", buffering=0) as original, open(target, "xb") as copy:
            if self._edit and size <= _LARGEST_EDITED:
                data = original.readall()
                copy.write(data if b"\0" in data else self._edit(data))
                return
            # This shares blocks where the file system can; what it leaves is copied below.
            with suppress(OSError, AttributeError):
                while os.copy_file_range(original.fileno(), copy.fileno(), 1 << 30):
                    pass
            shutil.copyfileobj(original, copy)


def _copy_attributes(source: bytes, status: os.stat_result, target: bytes) -> None:
    if (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
        with suppress(OSError):  # only root may give a file away
            os.chown(target, status.st_uid, status.st_gid, follow_symlinks=False)
    if not stat.S_ISLNK(status.st_mode):
        # The copy is ours, so it must deny us what the original does.
        denied = 0 if os.access(source, os.R_OK) else 0o700
        os.chmod(target, stat.S_IMODE(status.st_mode) & ~denied)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
