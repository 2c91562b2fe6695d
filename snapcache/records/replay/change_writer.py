"""Makes the changes that a restoration has planned."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISREG

from snapcache.records.record import (
    DELETE,
    HARD_LINK,
    MAKE_FOLDER,
    MAKE_LINK,
    OVERWRITE,
    REWRITE,
    SET_MODE,
)
from snapcache_store.files import current_umask, staging_name, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable

    from snapcache.records.record import Change

    # A change, the mode that is at its path (0: nothing), and whether the bytes are right.
    Step = tuple[Change, int, bool]

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class ChangeWriter:
    """`root` is the workspace's descriptor. `pieces_of` gives a blob's bytes.

    The files at the `sparse` paths get a hole for each block of zeros.
    """

    def __init__(
        self,
        root: int,
        pieces_of: Callable[[bytes], Iterable[bytes]],
        sparse: Container[bytes] = (),
    ) -> None:
        self._sparse = sparse
        self._root = root
        self._pieces_of = pieces_of
        self._umask = current_umask()

    def place(self, steps: Iterable[Step]) -> int:
        """Returns the number of files restored."""
        root, folder_modes = self._root, []
        files = 0
        for (path, action, mode, content, _), found, is_right in steps:
            if action == DELETE:
                self._remove(path, found)
            elif action == MAKE_FOLDER:
                if S_ISDIR(found):
                    os.utime(path, dir_fd=root)
                else:
                    self._remove(path, found)
                    self._make_folder(path, mode)
                folder_modes.append((path, mode))
            else:
                files += 1
                if is_right or action == SET_MODE:
                    if action != OVERWRITE and found & 0o7777 != mode:
                        os.chmod(path, mode, dir_fd=root)
                    if action != SET_MODE:
                        os.utime(path, dir_fd=root)
                elif S_ISREG(found) and action in (REWRITE, OVERWRITE):
                    self._rewrite(path, content, found, None if action == OVERWRITE else mode)
                elif found and not S_ISDIR(found):
                    self._replace(path, action, mode, content)
                else:
                    self._remove(path, found)
                    self._create(path, action, mode, content, path in self._sparse)
        # Last, since a mode may forbid writing.
        for path, mode in reversed(folder_modes):
            if os.lstat(path, dir_fd=root).st_mode & 0o7777 != mode:
                os.chmod(path, mode, dir_fd=root)
        return files

    def _make_folder(self, path: bytes, mode: int) -> None:
        try:
            os.mkdir(path, mode | 0o700, dir_fd=self._root)
        except FileExistsError:
            # A subtask's sibling may have made it a moment ago.
            if not S_ISDIR(os.lstat(path, dir_fd=self._root).st_mode):
                raise

    def _create(self, path: bytes, action: int, mode: int, content: bytes, is_sparse: bool) -> None:
        if action == MAKE_LINK:
            os.symlink(content, path, dir_fd=self._root)
        elif action == HARD_LINK:
            os.link(
                content, path, src_dir_fd=self._root, dst_dir_fd=self._root, follow_symlinks=False
            )
        else:
            descriptor = os.open(path, _CREATE, mode, dir_fd=self._root)
            try:
                self._fill(descriptor, content, is_sparse)
                if mode & self._umask:
                    os.fchmod(descriptor, mode)
            except OSError:
                # So that the real command can still run in our place.
                os.unlink(path, dir_fd=self._root)
                raise
            finally:
                os.close(descriptor)

    def _replace(self, path: bytes, action: int, mode: int, content: bytes) -> None:
        fresh = staging_name(os.path.dirname(path))
        try:
            self._create(fresh, action, mode, content, path in self._sparse)
            os.rename(fresh, path, src_dir_fd=self._root, dst_dir_fd=self._root)
        finally:
            # Renaming one link of a file over another leaves both.
            if os.access(fresh, os.F_OK, dir_fd=self._root, follow_symlinks=False):
                os.unlink(fresh, dir_fd=self._root)

    def _rewrite(self, path: bytes, content: bytes, found: int, mode: int | None) -> None:
        if mode is not None and not found & 0o200:
            os.chmod(path, found & 0o777 | 0o200, dir_fd=self._root)
        # No O_TRUNC: on ext4 that forces a flush when the file is closed.
        descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=self._root)
        try:
            self._fill(descriptor, content, path in self._sparse)
            os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR))
            if mode is not None and (found & 0o7777 != mode or not found & 0o200):
                os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)

    def _fill(self, descriptor: int, content: bytes, is_sparse: bool) -> None:
        if is_sparse:
            from snapcache_store.holes import write_with_holes

            write_with_holes(descriptor, self._pieces_of(content))
            return
        for piece in self._pieces_of(content):
            write_all(descriptor, piece)

    def _remove(self, path: bytes, found: int) -> None:
        # Never recursive: what a folder holds was observed, and has deletions of its own.
        if found:
            (os.rmdir if S_ISDIR(found) else os.unlink)(path, dir_fd=self._root)
