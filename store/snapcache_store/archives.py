"""Archives: named refs and a pack of all that they keep alive, in one file. See FORMAT.md."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from struct import Struct
from typing import BinaryIO

from snapcache_store.blobs import Blobs
from snapcache_store.closure import closure
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.errors import DamagedError, NewerFormatError, StoreError
from snapcache_store.packing import pack, unpack_rows
from snapcache_store.packs import PackFile, pack_item, read_exactly
from snapcache_store.refs import Ref

MAGIC = b"snapcache export\n"
VERSION = 1
MAX_LIST_SIZE = 256 << 20
# The version; the list of refs' length and digest.
_HEAD = Struct("<BI32s")


def write_archive(
    write: Callable[[bytes], object], contents: Iterable[tuple[Blobs, Mapping[bytes, Ref]]]
) -> None:
    """Takes each store's blobs with the refs that are to come from it."""
    contents = list(contents)
    listed = pack([(name, ref.encode()) for _, refs in contents for name, ref in refs.items()])
    if len(listed) > MAX_LIST_SIZE:
        raise StoreError("that is too much for one file; export fewer records at a time")
    write(MAGIC + _HEAD.pack(VERSION, len(listed), digest_bytes(listed)) + listed)
    written: set[Digest] = set()
    for blobs, refs in contents:
        for ref in refs.values():
            for digest in closure(blobs, ref):
                if digest not in written:
                    written.add(digest)
                    write(pack_item(blobs, digest))


def read_archive(file: BinaryIO) -> tuple[dict[bytes, Ref], PackFile]:
    """The file must be seekable. Its refs are whole, but nothing else has been checked."""
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise DamagedError("it was not made by `snapcache export`")
    version, length, digest = _HEAD.unpack(read_exactly(file.read, _HEAD.size))
    if version > VERSION:
        raise NewerFormatError(
            f"it has format {version}, and this release reads format {VERSION}; upgrade snapcache"
        )
    if length > end - file.tell():
        raise DamagedError("it is cut short")
    listed = read_exactly(file.read, min(length, MAX_LIST_SIZE))
    if version != VERSION or digest_bytes(listed) != digest:
        raise DamagedError("its list of contents is damaged")
    refs: dict[bytes, Ref] = {}
    for row in unpack_rows(listed, 2):
        match row:
            case (bytes(name), bytes(encoded)) if name not in refs:
                refs[name] = Ref.decode(encoded)
            case _:
                raise DamagedError("its list of contents is malformed")
    return refs, PackFile(file, file.tell(), end)
