"""The records that one run has replayed, shared by all its workers. None is replayed twice."""

from __future__ import annotations

import fcntl
import os

from snapcache_store.digest import digest_bytes

# A hash table in a file without a name. Only the pages in use take memory.
_SLOTS, _SLOT_SIZE, _LONGEST_SEARCH = 1 << 20, 8, 64
_EMPTY = bytes(_SLOT_SIZE)


class Ledger:
    def __init__(self) -> None:
        # Marks the records that this run makes.
        self.run = os.urandom(8)
        self.descriptor = os.memfd_create("snapcache")

    def claim(self, record_name: bytes) -> bool:
        """False if it has been claimed already, or the table is full."""
        digest = digest_bytes(record_name)
        mark, first = digest[:_SLOT_SIZE], int.from_bytes(digest[-4:]) % _SLOTS
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)
        try:
            for slot in range(first, first + _LONGEST_SEARCH):
                found = os.pread(self.descriptor, _SLOT_SIZE, slot * _SLOT_SIZE)
                if found in (_EMPTY, b""):
                    return bool(os.pwrite(self.descriptor, mark, slot * _SLOT_SIZE))
                if found == mark:
                    break
            return False
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)
