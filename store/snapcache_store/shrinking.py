"""Frees room within the LMDB file, for a disk too full to hold a compact copy of it.

Pages that nothing needs become holes in the file. The store must be open exclusively.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import groupby

from snapcache_store import entries
from snapcache_store.database import Database
from snapcache_store.errors import FullDiskError
from snapcache_store.pages import PAGE_SIZE, Pages

# A commit needs a new page for each that it touches. So they start small, and grow with the room.
_FIRST_BATCH, _LARGEST_BATCH = 16, 4096
_FILLER = b"cfiller"


def delete_in_place(database: Database, keys: Sequence[bytes]) -> None:
    """In the given order. Raises FullDiskError if not even one more can be deleted.

    No ref that is to stay may name a blob among them.
    """
    # A wrong list of free pages would now destroy what is kept.
    database.audit()
    done, batch, is_hollow = 0, _FIRST_BATCH, False
    while done < len(keys):
        try:
            database.write(dict.fromkeys(keys[done : done + batch]))
            done, batch = done + batch, min(batch * 2, _LARGEST_BATCH)
        except FullDiskError:
            _punch_free_pages(database)
            if batch == 1:
                if is_hollow:
                    raise
                _hollow_out(database, {key for key in keys if key[:1] == entries.TABLE})
                is_hollow = True
            batch = max(batch // 4, 1)
    # The pages that the last commit freed are still those of the commit before it.
    with suppress(FullDiskError):
        database.write({_FILLER: b""})
        database.write({_FILLER: None})
    _punch_free_pages(database)


def _hollow_out(database: Database, keys: Collection[bytes]) -> None:
    """The last resort: destroy these keys' large values, which needs no room.

    Each keeps its first page, which LMDB reads to delete it. If we are killed now, they are damaged
    blobs that nothing names, and storing one again replaces it.
    """
    numbers: list[int] = []
    with Pages(database.path) as pages:
        for row in pages.rows(pages.last_commit().root, set()):
            if row.start and row.key in keys:
                end = -(-(row.start + row.size) // PAGE_SIZE)
                numbers += range(row.start // PAGE_SIZE + 1, end)
    _punch(database, numbers)


def _punch_free_pages(database: Database) -> None:
    with Pages(database.path) as pages:
        numbers = list(pages.free_pages())
    _punch(database, numbers)


def _punch(database: Database, numbers: Iterable[int]) -> None:
    """A file system that has no holes gains nothing."""
    descriptor = os.open(database.path, os.O_RDWR)
    try:
        for _, group in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
            run = [number for _, number in group]
            size, start = len(run) * PAGE_SIZE, run[0] * PAGE_SIZE
            with (
                suppress(OSError, ValueError, AttributeError),
                mmap.mmap(descriptor, size, offset=start) as mapped,
            ):
                mapped.madvise(mmap.MADV_REMOVE)
    finally:
        os.close(descriptor)
    database.renew_seal()
