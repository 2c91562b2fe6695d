"""Small file operations that the standard library lacks, or is slow to import."""

from __future__ import annotations

import os
import stat


def write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])


def sync_folder(path: bytes) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_tree(path: bytes) -> None:
    """Remove whatever is at a path, read-only folders too. Links are not followed."""
    try:
        mode = os.lstat(path).st_mode
        if not stat.S_ISDIR(mode):
            os.unlink(path)
            return
        if mode & 0o700 != 0o700:
            os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove_tree(path + b"/" + name)
        os.rmdir(path)
    except FileNotFoundError:
        pass
