"""Writes a small file so that a crash leaves the old content or the new."""

import os

from snapcache_store.files import sync_folder


def replace_file(path: bytes, data: bytes) -> None:
    """The caller holds a lock on the folder."""
    with open(path + b".new", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.rename(path + b".new", path)
    sync_folder(os.path.dirname(path))
