"""Checks the file that a user names, and adds its snapshots and records."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError
from snapcache.settings.context import Context
from snapcache.upkeep.automatic import after_storing
from snapcache.upkeep.importing import check_archive, import_archive
from snapcache_store.archives import MAGIC
from snapcache_store.errors import DamagedError, NewerFormatError

# What an export is often wrapped in on its way, by where that shows and how.
_WRAPPERS = (
    (0, b"PK\x03\x04", "it is a zip file; unzip it first"),
    (0, b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (0, b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"),
    (257, b"ustar", "it is a tar; unpack it, and use `snapcache snapshot save`"),
)


def import_file(
    context: Context, source: str, events: Events, *, force: bool
) -> tuple[list[str], int]:
    """`source` is a path, or - for stdin. Returns the snapshots' names, and how many records."""
    with _opened(source) as file, events.progress("importing") as advance:
        try:
            archive = check_archive(file, advance)
        except (DamagedError, NewerFormatError) as error:
            remedy = "; export or copy it again" if isinstance(error, DamagedError) else ""
            fault = _wrapper_of(file) or f"{error}{remedy}"
            raise SnapcacheError(f"{source} can't be imported: {fault}") from None
        import_archive(context.places, archive, advance, force=force)
    names = [os.fsdecode(name.partition(b"/")[2]) for name in archive.snapshots]
    if archive.records:
        after_storing(context)
    return names, len(archive.records)


@contextmanager
def _opened(source: str) -> Iterator[BinaryIO]:
    """A pipe is copied to a temporary file, because an archive is read more than once."""
    with open(os.dup(0) if source == "-" else source, "rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            copy.write(start := file.read(512))
            if start.startswith(MAGIC):
                shutil.copyfileobj(file, copy)
            yield copy


def _wrapper_of(file: BinaryIO) -> str:
    file.seek(0)
    start = file.read(512)
    found = (advice for offset, mark, advice in _WRAPPERS if start.startswith(mark, offset))
    return "" if start.startswith(MAGIC) else next(found, "")
