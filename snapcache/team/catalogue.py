"""The entries of a remote: records and named snapshots, each with the index of its blobs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from snapcache.records.record import Record
from snapcache.records.validation import checked_record
from snapcache.team import formats
from snapcache.team.errors import (
    ExpiredEntryError,
    IncompleteEntryError,
    MissingError,
    RefusedEntryError,
)
from snapcache.team.formats import MAX_OBJECT_SIZE, DatedIndex, Entry, Index
from snapcache.team.layout import EntryName, parse_entry_key, time_in
from snapcache.team.lifecycle import is_young
from snapcache.team.remote import Remote
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import DamagedError

# One page of an S3 listing.
NEWEST_CONSIDERED = 1000


class Catalogue:
    """Reading raises RefusedEntryError for whatever is damaged, missing or wrongly signed."""

    def __init__(self, remote: Remote, signing_key: bytes) -> None:
        self.remote = remote
        self._signing_key = signing_key
        # That of the entry which was added last. The next one of the same run shares its blobs.
        self.last_added = DatedIndex({}, {})

    def names(self, folder: str, limit: int = NEWEST_CONSIDERED) -> list[EntryName]:
        """Newest first."""
        return list(self.sizes(folder, limit))

    def sizes(self, folder: str, limit: int = NEWEST_CONSIDERED) -> dict[EntryName, int]:
        """Of the entries themselves, without their blobs. Newest first."""
        listing = self.remote.listing(folder, limit)
        keys = (key for key in listing if key.startswith(folder + "/"))
        names = sorted(filter(None, map(parse_entry_key, keys)), key=lambda name: name.stamp)
        return {name: listing[name.key] for name in names}

    def entry(self, name: EntryName) -> Entry:
        with refusing("entry"):
            data = self.remote.get(name.key, MAX_OBJECT_SIZE)
            return formats.decode_entry(name, data, self._signing_key)

    def record(self, name: EntryName) -> tuple[Record, Entry]:
        entry = self.entry(name)
        with refusing("record"):
            return checked_record(name.record_name, entry.content), entry

    def index(self, key: str, digest: bytes) -> Index:
        return self.dated_index(key, digest).places

    def dated_index(self, key: str, digest: bytes | None) -> DatedIndex:
        """With no digest to check it by, it is only a hint of what the remote holds."""
        with refusing("index"):
            data = self.remote.get(key, MAX_OBJECT_SIZE)
            if digest not in (None, digest_bytes(data)):
                raise DamagedError("it is not the one that its entry names")
            return formats.decode_index(data)

    def add(self, name: EntryName, content: bytes, index: DatedIndex) -> None:
        """The packs must be there already. The entry goes last, so none is ever seen in part."""
        data = formats.encode_index(index)
        self.remote.put([(name.index_key, data)])
        entry = Entry(content, digest_bytes(data))
        self.remote.put([(name.key, formats.encode_entry(name, entry, self._signing_key))])
        self.last_added = index


@contextmanager
def refusing(what: str) -> Iterator[None]:
    remedy = "the next upload replaces it"
    try:
        yield
    except MissingError:
        raise IncompleteEntryError(
            f"is missing {'an' if what[0] in 'ei' else 'a'} {what} (evicted or expired); {remedy}"
        ) from None
    except DamagedError as error:
        raise RefusedEntryError(f"holds a damaged {what} ({error}); {remedy}") from None


@contextmanager
def expiring(name: EntryName) -> Iterator[None]:
    try:
        yield
    except IncompleteEntryError as error:
        if is_young(time_in(name.key), time.time()):
            raise
        raise ExpiredEntryError(str(error)) from None
