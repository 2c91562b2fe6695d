"""A sandbox's checkpoints: refs in the data store, named after the sandbox's own ref."""

from __future__ import annotations

import os

from snapcache.errors import NotFoundError
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_PREFIX = "checkpoint-"
_RANDOM_BYTES = 8


class Marks:
    def __init__(self, owner: bytes) -> None:
        self._prefix = owner + b"/"

    def add(self, store: Store, ref: Ref) -> str:
        mark = _PREFIX + os.urandom(_RANDOM_BYTES).hex()
        store.refs.set(self._prefix + mark.encode(), ref)
        return mark

    def get(self, store: Store, mark: str) -> Ref:
        could_be = mark.isascii() and len(mark) == len(_PREFIX) + 2 * _RANDOM_BYTES
        if could_be and (ref := store.refs.get(self._prefix + mark.encode())):
            return ref
        raise NotFoundError(
            f"this sandbox has no checkpoint {mark!r:.80}; pass what its own `checkpoint` returned"
        )

    def names(self, store: Store) -> set[bytes]:
        """Of their refs."""
        return store.refs.names(self._prefix)
