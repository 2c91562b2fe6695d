"""Tells which files of the workspace someone else has changed while a command had its own view."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from contextlib import suppress
from stat import S_ISDIR


class HostEdits:
    """Looks at each path once. `folders` is an earlier result of `folder_inodes`, or empty."""

    def __init__(self, workspace: bytes, folders: Mapping[bytes, int]) -> None:
        self._root = workspace + b"/"
        self._folders = folders
        self._found: dict[bytes, os.stat_result | None] = {}

    def find(self, path: bytes) -> os.stat_result | None:
        """What is at a path, if it is reached through folders alone."""
        if path not in self._found:
            above = self.find(os.path.dirname(path)) if path else None
            try:
                is_reachable = not path or (above and S_ISDIR(above.st_mode))
                self._found[path] = os.lstat(self._root + path) if is_reachable else None
            except FileNotFoundError:
                self._found[path] = None
        return self._found[path]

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
        return own.st_ctime_ns != own.st_mtime_ns or self._folders.get(folder) != own.st_ino


def folder_inodes(workspace: bytes, skipped: Container[bytes]) -> dict[bytes, int]:
    """Of all its folders, by path. One that is missed can only cause a needless conflict."""
    inodes, pending = {}, [b""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(workspace + b"/" + prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and prefix + entry.name not in skipped:
                    inodes[prefix + entry.name] = entry.stat(follow_symlinks=False).st_ino
                    pending.append(prefix + entry.name + b"/")
    return inodes
