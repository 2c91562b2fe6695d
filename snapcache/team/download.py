"""Brings the blobs of one entry into a store. Only those that it lacks move."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from snapcache.team.catalogue import Catalogue, expiring, refusing
from snapcache.team.formats import SHORT_DIGEST_SIZE, Entry, Index, Place
from snapcache.team.layout import EntryName, pack_key
from snapcache.team.memos import Memos
from snapcache.team.remote import Remote
from snapcache_store.blobs import MAX_IN_MEMORY, Blobs
from snapcache_store.closure import closure
from snapcache_store.digest import Digest
from snapcache_store.entries import CHUNKED, INLINE_LIMIT, size_in
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError
from snapcache_store.packs import read_items, store_items
from snapcache_store.refs import Ref

# Fetching this many needless bytes costs less than another request.
_GAP_BRIDGED = 16 << 10
# A batch has hundreds of files, any half of which may be here already.
_GAP_BRIDGED_IN_BATCH = 1 << 20


def download(
    catalogue: Catalogue, name: EntryName, entry: Entry, ref: Ref, blobs: Blobs, memos: Memos
) -> None:
    """On return all that the ref names is stored. Set the ref before the store is closed."""
    with expiring(name):
        wanted = _lacking(blobs, catalogue.index(name.index_key, entry.index_digest))
        _store(_Items(catalogue.remote, wanted, _GAP_BRIDGED), ref, blobs, memos)


def download_part(
    catalogue: Catalogue, index: Index, digests: Sequence[Digest], blobs: Blobs, memos: Memos
) -> None:
    """All of a part of an entry's index. On return these blobs are stored."""
    source = _Items(catalogue.remote, _lacking(blobs, index), _GAP_BRIDGED_IN_BATCH)
    _store(source, Ref(digests), blobs, memos)


def _store(source: _Items, ref: Ref, blobs: Blobs, memos: Memos) -> None:
    with refusing("pack"):
        try:
            store_items(blobs, source)
        except DamagedDatabaseError as error:
            raise StoreError(str(error)) from error  # ours, not the remote's
        except DamagedError:
            memos.note_damaged(source.pack)
            raise
    with refusing("entry"):
        for _ in closure(_Arrived(blobs, source.sizes), ref):
            pass


def joined(places: Iterable[Place], gap: int = _GAP_BRIDGED) -> list[Place]:
    """Few ranges that cover all the places."""
    ranges: list[list[Any]] = []
    for pack, start, end in sorted(places):
        if ranges and ranges[-1][0] == pack and start - ranges[-1][2] <= gap:
            ranges[-1][2] = max(ranges[-1][2], end)
        else:
            ranges.append([pack, start, end])
    return [Place(*found) for found in ranges]


class _Items:
    """The wanted items, as `store_items` takes them. `pack` is where the last one came from."""

    def __init__(self, remote: Remote, wanted: Index, gap: int) -> None:
        self._gap = gap
        self._remote = remote
        self._wanted = wanted
        self.pack = b""
        self.sizes: dict[Digest, int] = {}

    def __iter__(self) -> Iterator[tuple[Digest, bytes]]:
        ranges = joined(self._wanted.values(), self._gap)
        pieces = self._remote.get_ranges((pack_key(at.pack), at.start, at.end) for at in ranges)
        awaited = dict(self._wanted)
        # A chunk list is proven against its chunks, which may lie in any pack.
        chunk_lists = []
        for (self.pack, start, end), data in zip(ranges, pieces, strict=True):
            if len(data) != end - start:
                raise DamagedError("it is cut short")
            for digest, entry in read_items(io.BytesIO(data).read):
                if awaited.pop(digest[:SHORT_DIGEST_SIZE], None) is None:
                    continue
                if entry[0] == CHUNKED:
                    chunk_lists.append((self.pack, digest, entry))
                else:
                    self.sizes[digest] = size_in(entry)
                    yield digest, entry
        if awaited:
            self.pack = next(iter(awaited.values())).pack
            raise DamagedError("it lacks a blob that its index lists")
        for self.pack, digest, entry in chunk_lists:
            yield digest, entry


class _Arrived:
    """A store's blobs, less one transaction for each unchunked blob that was just checked."""

    def __init__(self, blobs: Blobs, sizes: dict[Digest, int]) -> None:
        self._blobs = blobs
        self._sizes = sizes

    def get(self, digest: Digest, limit: int = MAX_IN_MEMORY) -> bytes:
        return self._blobs.get(digest, limit)

    def describe(self, digest: Digest) -> tuple[int, list[Digest]]:
        return (self._sizes[digest], []) if digest in self._sizes else self._blobs.describe(digest)


def _lacking(blobs: Blobs, index: Index) -> Index:
    return {
        short: place
        for (short, place), digest in zip(index.items(), blobs.completed(list(index)), strict=True)
        # A large blob is a file, which may be gone though the database still lists it.
        if digest is None or (place.end - place.start > INLINE_LIMIT and not blobs.has(digest))
    }
