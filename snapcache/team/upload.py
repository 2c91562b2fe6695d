"""Sends one entry: the blobs that the remote lacks, in packs, then its index, then itself.

There is no list of all blobs, which writers would have to agree on. A writer learns what is there
from the indexes of the entries most like its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from snapcache.team import layout
from snapcache.team.catalogue import Catalogue
from snapcache.team.errors import RefusedEntryError
from snapcache.team.formats import INDEX_ROW_SIZE, SHORT_DIGEST_SIZE, Index, Place
from snapcache.team.layout import EntryName
from snapcache.team.memos import Memos
from snapcache_store.blobs import Blobs
from snapcache_store.closure import closure
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.packs import pack_item
from snapcache_store.refs import Ref

_PACK_SIZE = 4 << 20
_RELATIVES, _STRANGERS = 3, 16
# An index is read only while what may be saved is this many times what has been spent.
_WORTHWHILE = 8
_BYTES_WORTH_A_REQUEST = 1 << 10


class Uploader:
    def __init__(self, catalogue: Catalogue, memos: Memos, *, afresh: bool = False) -> None:
        """`afresh` relies on nothing that the remote holds, and so mends it."""
        self._catalogue = catalogue
        self._remote = catalogue.remote
        self._memos = memos
        self._afresh = afresh
        self._damaged = memos.damaged_packs()

    def is_whole(self, name: EntryName) -> bool:
        """Whether an entry that the remote lists would serve a reader with our signing key."""
        with suppress(RefusedEntryError):
            if not self._afresh:
                index = self._catalogue.index(
                    name.index_key, self._catalogue.entry(name).index_digest
                )
                return self._still_there(index) == index
        return False

    def upload(
        self, name: EntryName, content: bytes, ref: Ref, blobs: Blobs, kin: Iterable[EntryName]
    ) -> None:
        """`kin` are the entries that are likeliest to share blobs with it, the best first."""
        lacking = {digest[:SHORT_DIGEST_SIZE]: digest for digest in closure(blobs, ref)}
        index = {} if self._afresh else self._find(lacking, blobs, kin)
        new: dict[bytes, Place] = {}
        unsent = [digest for short, digest in lacking.items() if short not in index]
        self._remote.put(_packs(blobs, unsent, new))
        self._memos.note_mended(self._damaged & {place.pack for place in new.values()})
        self._catalogue.add(name, content, index | new)

    def _find(
        self, digests: dict[bytes, Digest], blobs: Blobs, kin: Iterable[EntryName]
    ) -> dict[bytes, Place]:
        sizes = {short: blobs.describe(digest)[0] for short, digest in digests.items()}
        lacking, spent = sum(sizes.values()), 0
        found: dict[bytes, Place] = {}
        if lacking < _WORTHWHILE * _BYTES_WORTH_A_REQUEST:
            return found
        for key, size in self._indexes(kin, len(digests) * INDEX_ROW_SIZE):
            cost = size + _BYTES_WORTH_A_REQUEST
            if _WORTHWHILE * (spent + cost) > lacking:
                continue
            spent += cost
            with suppress(RefusedEntryError):
                theirs = self._catalogue.index(key, None)
                useful = {short: theirs[short] for short in sizes if short in theirs}
                for short, place in self._still_there(useful).items():
                    found[short] = place
                    lacking -= sizes.pop(short)
            if _WORTHWHILE * spent > lacking:
                break
        return found

    def _indexes(self, kin: Iterable[EntryName], own_size: int) -> Iterator[tuple[str, int]]:
        """Keys with sizes: those of its kin, then the newest of any command."""
        keys = list(dict.fromkeys(name.index_key for name in kin))[:_RELATIVES]
        if keys:
            # The nearest has about as many blobs, so its size is not worth a request.
            yield keys.pop(0), own_size
        yield from (
            (k, size) for k, size in zip(keys, self._remote.sizes(keys), strict=True) if size
        )
        for key, size in self._remote.listing(layout.INDEXES, _STRANGERS).items():
            if key not in keys and layout.is_key(key):
                yield key, size

    def _still_there(self, index: Index) -> Index:
        packs = list({place.pack for place in index.values()} - self._damaged)
        sizes = dict(zip(packs, self._remote.sizes(map(layout.pack_key, packs)), strict=True))
        return {short: at for short, at in index.items() if at.end <= (sizes.get(at.pack) or 0)}


def _packs(
    blobs: Blobs, digests: Sequence[Digest], index: dict[bytes, Place]
) -> Iterator[tuple[str, bytes]]:
    """Each pack's key and bytes. It notes in `index` where each blob went."""
    for items in _batches(blobs, digests):
        data = b"".join(items.values())
        pack, start = digest_bytes(data), 0
        for digest, item in items.items():
            index[digest[:SHORT_DIGEST_SIZE]] = Place(pack, start, start + len(item))
            start += len(item)
        yield layout.pack_key(pack), data


def _batches(blobs: Blobs, digests: Sequence[Digest]) -> Iterator[dict[Digest, bytes]]:
    items: dict[Digest, bytes] = {}
    size = 0
    for digest in digests:
        item = pack_item(blobs, digest)
        if items and size + len(item) > _PACK_SIZE:
            yield items
            items, size = {}, 0
        items[digest] = item
        size += len(item)
    if items:
        yield items
