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
READ_SIZE = 1 << 20


def digest_bytes(data: bytes | memoryview) -> Digest:
    return blake3(data).digest()  # type: ignore[return-value]


def digest_descriptor(descriptor: int) -> Digest:
    """Hash a whole file and leave its offset alone. No mmap: a shrinking file would give SIGBUS."""
    hasher = blake3()
    offset = 0
    while piece := os.pread(descriptor, READ_SIZE if offset else 1 << 16, offset):
        hasher.update(piece)
        offset += len(piece)
    return hasher.digest()  # type: ignore[return-value]


def digest_file(path: bytes) -> Digest:
    # O_NONBLOCK: the file may have become a FIFO since the caller looked.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return digest_descriptor(descriptor)
    finally:
        os.close(descriptor)
