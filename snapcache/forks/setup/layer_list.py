"""The stat of every path in a layer, as it was when the layer was known to be sound.

It lies beside the layer, in blocks of one size, so that a fork can check a part of a layer of any
size in constant time. A stat that differs is only a hint: the layer's tree has the last word.
"""

from __future__ import annotations

import os

from snapcache_store.files import write_atomically

SUFFIX = b".list"
# About 100 paths, which take 0.3 ms to check. The longest path fits.
_BLOCK = 8192


def write_list(layer: bytes) -> None:
    """Without one, a layer is read in full at each use. So a failure costs only time."""
    blocks, pending = [b""], [b"."]
    try:
        while pending:
            path = pending.pop()
            status = os.lstat(layer + b"/" + path)
            row = b"%s %s\0" % (_stamp(status), path.removeprefix(b"./"))
            if len(blocks[-1]) + len(row) > _BLOCK:
                blocks.append(b"")
            blocks[-1] += row
            if status.st_mode & 0o170500 == 0o040500:
                pending += [path + b"/" + name for name in os.listdir(layer + b"/" + path)]
        padded = [block.ljust(_BLOCK, b"\0") for block in blocks[:-1]]
        write_atomically(layer + SUFFIX, b"".join((*padded, blocks[-1])), sync=False)
    except OSError:
        pass


def is_as_listed(layer: bytes, *, whole: bool) -> bool:
    """Checks one block, chosen by chance, or else the whole list."""
    try:
        with open(layer + SUFFIX, "rb", buffering=0) as file:
            if whole:
                rows = file.readall()
            else:
                blocks = os.fstat(file.fileno()).st_size // _BLOCK + 1
                start = int.from_bytes(os.urandom(4)) % blocks * _BLOCK
                rows = os.pread(file.fileno(), _BLOCK, start) or file.read(_BLOCK)
        folder = os.open(layer, os.O_RDONLY | os.O_DIRECTORY)
        try:
            listed = [row.partition(b" ") for row in rows.split(b"\0") if row]
            return bool(listed) and all(
                _stamp(os.lstat(path, dir_fd=folder)) == stamp for stamp, _, path in listed
            )
        finally:
            os.close(folder)
    except OSError:
        return False


def distrust(layer: bytes) -> None:
    """Its next use reads it in full."""
    try:
        os.unlink(layer + SUFFIX)
    except OSError:
        pass


def _stamp(status: os.stat_result) -> bytes:
    """Unpacking gives each path its recorded mtime, so any later write shows, in a folder too."""
    return b"%x,%x,%x" % (status.st_mode, status.st_size, status.st_mtime_ns)
