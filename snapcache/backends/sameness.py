"""Compares two paths on the disk. Timestamps never count, and no link is followed."""

import os
import stat
from contextlib import suppress

from snapcache.writing.attributes import user_attributes

_PIECE = 1 << 20


def is_same(one: bytes, other: bytes) -> bool:
    """In kind, mode and, but for folders, content and `user.*` attributes.

    What is missing or unreadable differs.
    """
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        mode = os.lstat(one).st_mode
        if mode != os.lstat(other).st_mode or not has_same_content(one, other):
            return False
        return not stat.S_ISREG(mode) or user_attributes(one) == user_attributes(other)
    return False


def has_same_content(one: bytes, other: bytes) -> bool:
    """Of two that exist, and are of one kind."""
    status = os.lstat(one)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(one) == os.readlink(other)
    if not stat.S_ISREG(status.st_mode):
        return True
    if status.st_size != os.lstat(other).st_size:
        return False
    # Not filecmp, which remembers its answers by size and mtime.
    with suppress(PermissionError), open(one, "rb") as first, open(other, "rb") as second:
        while (piece := first.read(_PIECE)) == second.read(_PIECE):
            if not piece:
                return True
    return False
