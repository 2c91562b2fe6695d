"""BLAKE3 digests: the names of blobs and trees."""

from __future__ import annotations

import os

from blake3 import blake3

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NewType

    Digest = NewType("Digest", bytes)
else:
    Digest = bytes

DIGEST_SIZE = 32
# Stands for the digest of a file that can't be read.
UNREADABLE = b""
READ_SIZE = 1 << 20
_FIRST_READ = 1 << 16
# O_NONBLOCK: the file may have become a FIFO since the caller looked.
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK


def digest_bytes(data: bytes | memoryview) -> Digest:
    return blake3(data).digest()  # type: ignore[return-value]


def digest_descriptor(descriptor: int, size: int | None = None) -> Digest:
    """Hash a whole file and leave its offset alone. No mmap: a shrinking file would give SIGBUS.

    The size from its stat spares a small file a second read.
    """
    piece = os.pread(descriptor, _FIRST_READ, 0)
    hasher, offset = blake3(piece), len(piece)
    if offset != size or offset == _FIRST_READ:
        while piece := os.pread(descriptor, READ_SIZE, offset):
            hasher.update(piece)
            offset += len(piece)
    return hasher.digest()  # type: ignore[return-value]


def digest_file(path: bytes) -> Digest:
    descriptor = os.open(path, READ_FLAGS)
    try:
        return digest_descriptor(descriptor)
    finally:
        os.close(descriptor)
