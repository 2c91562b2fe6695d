"""Sends one entry: the blobs that the remote lacks, in packs, then its index, then itself.

There is no list of all blobs, which writers would have to agree on. A writer learns what is there
from the indexes of the entries most like its own, and borrows only packs that are young.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from snapcache.team import layout
from snapcache.team.catalogue import Catalogue
from snapcache.team.errors import RefusedEntryError
from snapcache.team.formats import INDEX_ROW_SIZE, SHORT_DIGEST_SIZE, DatedIndex, Place
from snapcache.team.layout import EntryName
from snapcache.team.lifecycle import is_young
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
# An index that had nothing counts as this much more: a new output is in none, and each is a wait.
_BYTES_OF_A_VAIN_READ = 16 << 10


class Uploader:
    def __init__(self, catalogue: Catalogue, memos: Memos, *, afresh: bool = False) -> None:
        """`afresh` relies on nothing that the remote holds, and so mends it."""
        self._catalogue = catalogue
        self._remote = catalogue.remote
        self._memos = memos
        self._afresh = afresh
        self._damaged = memos.damaged_packs()
        self._now = time.time()

    def is_whole(self, name: EntryName) -> bool:
        """Whether an entry that the remote lists would serve a reader with our signing key.

        A named snapshot must also be sure to last, since no build can make it again.
        """
        return self._serves(name, must_last=name.folder.startswith(layout.SNAPSHOTS))

    def will_last(self, name: EntryName) -> bool:
        """Whether an entry is whole, and a lifecycle rule will spare it as it would a new one."""
        return self._serves(name, must_last=True)

    def upload(
        self, name: EntryName, content: bytes, ref: Ref, blobs: Blobs, kin: Iterable[EntryName]
    ) -> None:
        """`kin` are the entries that are likeliest to share blobs with it, the best first."""
        lacking = {digest[:SHORT_DIGEST_SIZE]: digest for digest in closure(blobs, ref)}
        borrowed = DatedIndex({}, {}) if self._afresh else self._find(lacking, blobs, kin)
        new: dict[bytes, Place] = {}
        unsent = [digest for short, digest in lacking.items() if short not in borrowed.places]
        self._remote.put(_packs(blobs, unsent, new))
        sent = dict.fromkeys((place.pack for place in new.values()), self._now)
        self._memos.note_mended(self._damaged & sent.keys())
        index = DatedIndex({**borrowed.places, **new}, {**borrowed.written, **sent})
        self._catalogue.add(name, content, index)

    def _serves(self, name: EntryName, *, must_last: bool) -> bool:
        if self._afresh:
            return False
        try:
            digest = self._catalogue.entry(name).index_digest
            index = self._catalogue.dated_index(name.index_key, digest)
        except RefusedEntryError:
            return False
        if must_last:
            # Its packs may be younger than it is, if another entry has sent them again.
            (head,) = self._remote.heads([name.index_key])
            if not head or not is_young(head.written or layout.time_in(name.key), self._now):
                return False
        return self._still_there(index, must_last=must_last).places == index.places

    def _find(
        self, digests: dict[bytes, Digest], blobs: Blobs, kin: Iterable[EntryName]
    ) -> DatedIndex:
        added = self._catalogue.last_added
        found = {short: added.places[short] for short in digests if short in added.places}
        written = {place.pack: added.written[place.pack] for place in found.values()}
        sizes = {short: blobs.describe(d)[0] for short, d in digests.items() if short not in found}
        lacking, spent = sum(sizes.values()), 0
        if lacking < _WORTHWHILE * _BYTES_WORTH_A_REQUEST:
            return DatedIndex(found, written)
        for key, size in self._indexes(kin, len(digests) * INDEX_ROW_SIZE):
            cost = size + _BYTES_WORTH_A_REQUEST
            if _WORTHWHILE * (spent + cost) > lacking:
                continue
            spent += cost
            with suppress(RefusedEntryError):
                theirs, dates = self._catalogue.dated_index(key, None)
                useful = {short: theirs[short] for short in sizes if short in theirs}
                usable = self._still_there(DatedIndex(useful, dates), must_last=True)
                written.update(usable.written)
                spent += 0 if usable.places else _BYTES_OF_A_VAIN_READ
                for short, place in usable.places.items():
                    found[short] = place
                    lacking -= sizes.pop(short)
            if _WORTHWHILE * spent > lacking:
                break
        return DatedIndex(found, written)

    def _indexes(self, kin: Iterable[EntryName], own_size: int) -> Iterator[tuple[str, int]]:
        """Keys with sizes: those of its kin, then the newest of any command. None is old."""
        keys = list(filter(self._is_young, dict.fromkeys(name.index_key for name in kin)))
        nearest, others = keys[:1], keys[1:_RELATIVES]
        # The nearest has about as many blobs, so its size is not worth a request.
        yield from ((key, own_size) for key in nearest)
        for key, head in zip(others, self._remote.heads(others), strict=True):
            if head:
                yield key, head.size
        for key, size in self._remote.listing(layout.INDEXES, _STRANGERS, is_hint=True).items():
            if key not in keys[:_RELATIVES] and layout.is_key(key) and self._is_young(key):
                yield key, size

    def _is_young(self, index_key: str) -> bool:
        """A stamp may lie far ahead, since it must sort before all others of its folder."""
        return is_young(min(layout.time_in(index_key), self._now), self._now)

    def _still_there(self, index: DatedIndex, *, must_last: bool) -> DatedIndex:
        packs = list({place.pack for place in index.places.values()} - self._damaged)
        sizes, written = {}, {}
        for pack, head in zip(packs, self._remote.heads(map(layout.pack_key, packs)), strict=True):
            # A lifecycle rule goes by the store's own date, but `serve` does not pass that on.
            date = (head and head.written) or index.written.get(pack, 0)
            if head and (not must_last or is_young(date, self._now)):
                sizes[pack], written[pack] = head.size, date
        places = {
            short: at for short, at in index.places.items() if at.end <= sizes.get(at.pack, 0)
        }
        return DatedIndex(places, written)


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
