"""A private folder for one running command."""

from __future__ import annotations

import fcntl
import os

from snapcache.errors import UnavailableError, cause_of
from snapcache_store.files import make_folders, remove_tree


class Scratch:
    """Its owner holds a flock on the folder, so one whose lock is free was left by a killed run.

    It goes in the first of `parents` that can be written and lies outside the workspace.
    """

    def __init__(self, parents: tuple[bytes, ...], workspace: bytes) -> None:
        failure = "all are inside the workspace"
        for parent in parents:
            if (parent + b"/").startswith(workspace.rstrip(b"/") + b"/"):
                continue
            self.path = b"%s/snapcache-%s" % (parent, os.urandom(8).hex().encode())
            try:
                make_folders(parent, sync=False)
                os.mkdir(self.path, 0o700)
                self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            except OSError as error:
                failure = cause_of(error, parent)
                continue
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            return
        raise UnavailableError(
            f"there is no place for scratch files ({failure}); set SNAPCACHE_DIR to a writable "
            "folder outside the workspace"
        )

    def close(self) -> None:
        try:
            remove_tree(self.path)
        except OSError:
            pass  # gc clears it later
        os.close(self._lock)
