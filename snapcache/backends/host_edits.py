"""Tells which files of the workspace someone else has changed while a command had its own view."""

from __future__ import annotations

import os

from snapcache.writing.entries import Spellings, is_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Mapping


class HostEdits:
    """Looks at each path once. `listing` is an earlier result of `list_workspace`, or empty."""

    def __init__(self, workspace: bytes, listing: Mapping[bytes, int]) -> None:
        self._root = workspace + b"/"
        self._listing = listing
        self._status_of = Spellings().status_of
        self._found: dict[bytes, os.stat_result | None] = {}

    def find(self, path: bytes) -> os.stat_result | None:
        """What is at a path, if it is reached through folders alone."""
        unknown = [path]
        while unknown[-1] and unknown[-1] not in self._found:
            unknown.append(os.path.dirname(unknown[-1]))
        for each in reversed(unknown):
            if each not in self._found:
                is_reachable = not each or is_folder(self._found[os.path.dirname(each)])
                self._found[each] = self._status_of(self._root + each) if is_reachable else None
        return self._found[path]

    def was_removed(self, path: bytes, since_ns: int) -> bool:
        """Whether a path that is missing may have been there at that time."""
        if path not in self._listing:
            return False
        while (found := self.find(path)) is None and path:
            path = os.path.dirname(path)
        return found is None or found.st_ctime_ns >= since_ns

    def is_newer(self, path: bytes, since_ns: int) -> bool:
        """Whether a file has been changed, or has come with a folder, since that time."""
        found = self.find(path)
        if found is None or found.st_ctime_ns >= since_ns:
            return found is not None
        while path := os.path.dirname(path):
            if self._may_have_moved_in(path, since_ns):
                return True
        return False

    def _may_have_moved_in(self, folder: bytes, since_ns: int) -> bool:
        """A move leaves the times within a folder, but sets its own ctime and its parent's.

        So does a new file in each of the two. Only the inode tells these cases apart, unless the
        move came last: then the folder's mtime has stayed behind.
        """
        own, parent = self.find(folder), self.find(os.path.dirname(folder))
        if not own or not parent or min(own.st_ctime_ns, parent.st_ctime_ns) < since_ns:
            return False
        return own.st_ctime_ns != own.st_mtime_ns or self._listing.get(folder) != own.st_ino


def list_workspace(workspace: bytes, skipped: Container[bytes]) -> dict[bytes, int]:
    """Each path, with a folder's inode or else 0. Missing one costs no file.

    It can only cause a needless conflict, or bring back a file that was deleted meanwhile.
    """
    from contextlib import suppress

    listing, pending = {}, [b""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(workspace + b"/" + prefix) as entries:
            for entry in entries:
                if (path := prefix + entry.name) in skipped:
                    continue
                listing[path] = 0
                if entry.is_dir(follow_symlinks=False):
                    listing[path] = entry.stat(follow_symlinks=False).st_ino
                    pending.append(path + b"/")
    return listing
