"""Remembers the commands that fail under the tracer, so that their next run goes without."""

from __future__ import annotations

import os

from snapcache.records.key import RECORDS, Key
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache_store.store import Store

_MARKS = b"untraced/"


def _mark_name(command_prefix: bytes) -> bytes:
    return _MARKS + command_prefix.removeprefix(RECORDS)


def remember_untraceable(store: Store, key: Key, cause: str) -> None:
    store.refs.set(_mark_name(key.command_prefix), Ref(note=os.fsencode(cause)))


def untraceable_cause(store: Store, key: Key) -> str:
    mark = store.refs.get(_mark_name(key.command_prefix))
    if mark is None:
        return ""
    store.refs.mark_used(_mark_name(key.command_prefix))
    return os.fsdecode(mark.note)


def forget_untraceable(store: Store, command_prefixes: Iterable[bytes]) -> None:
    store.refs.delete(list(map(_mark_name, command_prefixes)))
