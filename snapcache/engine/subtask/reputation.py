"""Remembers the quick command lines that gave equal results twice, and those that did not."""

from __future__ import annotations

from snapcache.records.key import RECORDS, Key
from snapcache_store.refs import Ref
from snapcache_store.store import Store

UNTRIED, STEADY, UNSTEADY = b"", b"steady", b"unsteady"
_MARKS = b"reputation/"


def reputation_of(store: Store, key: Key) -> bytes:
    mark = store.refs.get(_mark_name(key))
    return mark.note if mark else UNTRIED


def set_reputation(store: Store, key: Key, reputation: bytes) -> None:
    """Setting it again keeps it from being evicted."""
    store.refs.set(_mark_name(key), Ref(note=reputation))


def _mark_name(key: Key) -> bytes:
    return _MARKS + key.command_prefix.removeprefix(RECORDS)
