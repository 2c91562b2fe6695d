"""Makes the changes that a restoration has planned."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISREG

from snapcache.tasks.record import (
    DELETE,
    HARD_LINK,
    MAKE_FOLDER,
    MAKE_LINK,
    OVERWRITE,
    REWRITE,
    SET_MODE,
)
from snapcache_store.files import current_umask, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from snapcache.tasks.record import Change

    # A change, the mode that is at its path (0: nothing), and whether the bytes are right.
    Step = tuple[Change, int, bool]

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Placer:
    """`root` ends in a slash. `pieces_of` gives a blob's bytes."""

    def __init__(self, root: bytes, pieces_of: Callable[[bytes], Iterable[bytes]]) -> None:
        self._root = root
        self._pieces_of = pieces_of
        self._umask = current_umask()

    def place(self, steps: Iterable[Step]) -> int:
        """Returns the number of files restored."""
        folder_modes = []
        files = 0
        for (path, action, mode, content, _), found, is_right in steps:
            target = self._root + path
            if action == DELETE:
                _remove(target, found)
            elif action == MAKE_FOLDER:
                if S_ISDIR(found):
                    os.utime(target)
                else:
                    _remove(target, found)
                    os.mkdir(target, mode | 0o700)
                folder_modes.append((target, mode))
            else:
                files += 1
                if is_right or action == SET_MODE:
                    if action != OVERWRITE and found & 0o7777 != mode:
                        os.chmod(target, mode)
                    if action != SET_MODE:
                        os.utime(target)
                elif S_ISREG(found) and action in (REWRITE, OVERWRITE):
                    self._rewrite(target, content, found, None if action == OVERWRITE else mode)
                elif found and not S_ISDIR(found):
                    self._replace(target, action, mode, content)
                else:
                    _remove(target, found)
                    self._create(target, action, mode, content)
        # Last, since a mode may forbid writing.
        for target, mode in reversed(folder_modes):
            if os.lstat(target).st_mode & 0o7777 != mode:
                os.chmod(target, mode)
        return files

    def _create(self, target: bytes, action: int, mode: int, content: bytes) -> None:
        if action == MAKE_LINK:
            os.symlink(content, target)
        elif action == HARD_LINK:
            os.link(self._root + content, target, follow_symlinks=False)
        else:
            descriptor = os.open(target, _CREATE, mode)
            try:
                for piece in self._pieces_of(content):
                    write_all(descriptor, piece)
                if mode & self._umask:
                    os.fchmod(descriptor, mode)
            except OSError:
                os.unlink(target)  # so that the real command can still run in our place
                raise
            finally:
                os.close(descriptor)

    def _replace(self, target: bytes, action: int, mode: int, content: bytes) -> None:
        fresh = b"%s/.snapcache-%s" % (os.path.dirname(target), os.urandom(6).hex().encode())
        try:
            self._create(fresh, action, mode, content)
            os.rename(fresh, target)
        finally:
            # Renaming one link of a file over another leaves both.
            if os.path.lexists(fresh):
                os.unlink(fresh)

    def _rewrite(self, target: bytes, content: bytes, found: int, mode: int | None) -> None:
        if mode is not None and not found & 0o200:
            os.chmod(target, found & 0o777 | 0o200)
        # No O_TRUNC: on ext4 that forces a flush when the file is closed.
        descriptor = os.open(target, os.O_WRONLY | os.O_NOFOLLOW)
        try:
            for piece in self._pieces_of(content):
                write_all(descriptor, piece)
            os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR))
            if mode is not None and (found & 0o7777 != mode or not found & 0o200):
                os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)


def _remove(target: bytes, found: int) -> None:
    # Never recursive: what a folder holds was observed, and has deletions of its own.
    if found:
        (os.rmdir if S_ISDIR(found) else os.unlink)(target)
