"""Keeps records in the store."""

from __future__ import annotations

import time

from snapcache.records.record import Record
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.key import Key
    from snapcache_store.store import Store

# Eviction needs no finer order than this, and a hit that writes nothing needs no sync.
_USE_RESOLUTION_NS = 600 * 10**9


def save_record(store: Store, key: Key, record: Record, verdict: bytes = b"") -> bytes:
    """Returns the record's name. Its blobs and snapshot must be stored already."""
    record.parts, record.created = key.parts, time.time()
    with store.blobs.writer() as writer:
        digest = writer.add(record.encode(), raw=True)
    name = key.prefix + digest.hex().encode()
    store.refs.set(name, ref_for(name, record, verdict))
    return name


def ref_for(name: bytes, record: Record, verdict: bytes = b"") -> Ref:
    """The verdict on its secrets is the ref's note, so that older releases can read the record."""
    trees = [record.snapshot] if record.snapshot else []
    return Ref([record_digest(name), *record.blobs()], trees, verdict)


def load_record(store: Store, name: bytes) -> Record:
    return Record.decode(store.blobs.get(record_digest(name)))


def record_digest(name: bytes) -> Digest:
    try:
        return Digest(bytes.fromhex(name.rpartition(b"/")[2].decode()))
    except ValueError:
        raise DamagedError("a record's name is damaged") from None


def record_id(name: bytes) -> str:
    """What a user is shown, and may type."""
    return name.rpartition(b"/")[2][:12].decode(errors="replace")


def mark_used(store: Store, name: bytes, uses: list[tuple[bytes, int]]) -> None:
    """`uses` are its key's, latest first."""
    (latest, used_ns), *_ = uses
    if latest != name or time.time_ns() - used_ns > _USE_RESOLUTION_NS:
        try:
            store.refs.mark_used(name)
        except StoreError:
            pass  # a read-only cache still gives hits


def drop_record(store: Store, name: bytes) -> None:
    try:
        store.refs.delete([name])
    except StoreError:
        pass
