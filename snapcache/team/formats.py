"""The bytes of entries and indexes. Nothing that is decoded here is trusted."""

from __future__ import annotations

import hmac
from collections.abc import Mapping
from struct import Struct
from typing import NamedTuple

from blake3 import blake3

from snapcache.records.validation import MAX_RECORD_SIZE
from snapcache.team.errors import RefusedEntryError
from snapcache.team.layout import EntryName
from snapcache_store.compression import compress, decompress
from snapcache_store.digest import DIGEST_SIZE, digest_bytes
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

MAX_OBJECT_SIZE = 256 << 20
MAX_PACK_SIZE = 16 << 20
# An index knows a blob by the start of its digest. A collision can only cause a miss.
SHORT_DIGEST_SIZE = 8

_UNSIGNED = bytes(DIGEST_SIZE)
_SIGNING_CONTEXT = "snapcache team cache, entry signature, format 1"
# A short digest, the pack's number, an offset and a length.
_ROW = Struct(f"<{SHORT_DIGEST_SIZE}sIII")
INDEX_ROW_SIZE = _ROW.size
# A pack's date has the form of a digest, so that to release 0.2 it is a pack that no row names.
_DATE = Struct("<24sQ")
_DATE_MARK = b"written".ljust(24, b"\0")


class Entry(NamedTuple):
    """`content` is a record or a named snapshot."""

    content: bytes
    index_digest: bytes


class Place(NamedTuple):
    pack: bytes
    start: int
    end: int


# Where each blob of one entry lies, by short digest.
Index = Mapping[bytes, Place]


class DatedIndex(NamedTuple):
    places: Index
    # When each pack was written, in seconds since 1970. Release 0.2 noted none.
    written: Mapping[bytes, float]


def encode_entry(name: EntryName, entry: Entry, signing_key: bytes) -> bytes:
    body = _squeeze(tuple(entry))
    return (_signature(name, body, signing_key) if signing_key else _UNSIGNED) + body


def decode_entry(name: EntryName, data: bytes, signing_key: bytes) -> Entry:
    """Raises DamagedError, or RefusedEntryError for its signature."""
    signature, body = data[:DIGEST_SIZE], data[DIGEST_SIZE:]
    if signing_key and not hmac.compare_digest(signature, _signature(name, body, signing_key)):
        how = "is not signed" if signature == _UNSIGNED else "has a signature that does not match"
        raise RefusedEntryError(
            f"holds an entry that {how}, so it was refused; "
            "give every writer this SNAPCACHE_SIGNING_KEY"
        )
    match _expand(body):
        case (bytes(content), bytes(index)) if digest_bytes(content).hex() == name.digest:
            return Entry(content, index)
    raise DamagedError("it is not what its name says")


def encode_index(index: DatedIndex) -> bytes:
    numbers: dict[bytes, int] = {}
    rows = b"".join(
        _ROW.pack(short, numbers.setdefault(pack, len(numbers)), start, end - start)
        for short, (pack, start, end) in index.places.items()
    )
    dates = [_DATE.pack(_DATE_MARK, int(index.written[pack])) for pack in numbers]
    return _squeeze(([*numbers, *dates], rows))


def decode_index(data: bytes) -> DatedIndex:
    match _expand(data):
        case (tuple(packs), bytes(rows)) if len(rows) % _ROW.size == 0 and all(
            isinstance(digest, bytes) and len(digest) == DIGEST_SIZE for digest in packs
        ):
            index = {}
            for short, number, start, length in _ROW.iter_unpack(rows):
                if number >= len(packs) or not 0 < length <= MAX_PACK_SIZE - start:
                    raise DamagedError("an index points outside its packs")
                index[short] = Place(packs[number], start, start + length)
            dates = [_DATE.unpack(item)[1] for item in packs if item.startswith(_DATE_MARK)]
            return DatedIndex(index, dict(zip(packs, dates, strict=False)))
    raise DamagedError("an index is malformed")


def _signature(name: EntryName, body: bytes, signing_key: bytes) -> bytes:
    """It covers the name, so that an old entry can't be passed off as a new one."""
    key = blake3(signing_key, derive_key_context=_SIGNING_CONTEXT).digest()
    return blake3(name.key.encode() + b"\0" + body, key=key).digest()


def _squeeze(value: object) -> bytes:
    data = pack(value)
    return len(data).to_bytes(4, "little") + compress(data)


def _expand(data: bytes) -> object:
    size = int.from_bytes(data[:4], "little")
    if size > MAX_RECORD_SIZE:
        raise DamagedError(f"it is larger than {MAX_RECORD_SIZE >> 20} MiB")
    return unpack(decompress(data[4:], size))
