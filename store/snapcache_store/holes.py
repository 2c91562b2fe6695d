"""Writes a sparse file."""

import os
from collections.abc import Iterable

from snapcache_store.files import write_all

_BLOCK = 4096
_ZEROS = bytes(_BLOCK)


def write_with_holes(descriptor: int, pieces: Iterable[bytes]) -> None:
    os.ftruncate(descriptor, 0)
    offset = 0
    for piece in pieces:
        if _ZEROS not in piece:
            os.lseek(descriptor, offset, os.SEEK_SET)
            write_all(descriptor, piece)
            offset += len(piece)
            continue
        # Pieces begin anywhere, and blocks at multiples of their size.
        starts = range(-(offset % _BLOCK), len(piece), _BLOCK) if piece != bytes(len(piece)) else ()
        for start in starts:
            block = piece[max(start, 0) : start + _BLOCK]
            if block.count(0) != len(block):
                os.lseek(descriptor, offset + max(start, 0), os.SEEK_SET)
                write_all(descriptor, block)
        offset += len(piece)
    os.ftruncate(descriptor, os.lseek(descriptor, offset, os.SEEK_SET))
