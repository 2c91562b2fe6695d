"""Remembers which of the cache's records a remote has too, so that a removed one stays removed.

Collection keeps or evicts such a memo together with its record. So a memo that stands alone shows
that the record was removed on purpose, or for damage.
"""

from __future__ import annotations

from snapcache_store.refs import Ref
from snapcache_store.store import Store


def memo_name(record_name: bytes) -> bytes:
    return b"team/shared/" + record_name.rpartition(b"/")[2]


def note_shared(store: Store, record_name: bytes) -> None:
    store.refs.set(memo_name(record_name), Ref())


def was_removed(store: Store, record_name: bytes) -> bool:
    is_shared = store.refs.get(memo_name(record_name)) is not None
    return is_shared and store.refs.get(record_name) is None
