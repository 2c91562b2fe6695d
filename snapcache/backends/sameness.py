"""Compares two paths on the disk. Timestamps never count, and no link is followed."""

import filecmp
import os
import stat
from contextlib import suppress


def is_same(one: bytes, other: bytes) -> bool:
    """In kind, mode and, but for folders, content. What is missing or unreadable differs."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        mode = os.lstat(one).st_mode
        if mode != os.lstat(other).st_mode:
            return False
        if stat.S_ISLNK(mode):
            return os.readlink(one) == os.readlink(other)
        return not stat.S_ISREG(mode) or filecmp.cmp(one, other, shallow=False)
    return False
