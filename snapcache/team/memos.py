"""What this machine remembers about remotes. Losing any of it costs only time."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress

from snapcache.places import Places
from snapcache_store.errors import StoreError
from snapcache_store.refs import Ref

REST_SECONDS = 300
_DOWN, _DAMAGED = b"team/down/", b"team/damaged/"
READING, WRITING = b"/read", b"/write"


class Memos:
    """`remote` is a short name, fit for a ref, that tells this remote from others."""

    def __init__(self, places: Places, remote: bytes) -> None:
        self._places = places
        self._down = _DOWN + remote
        self._damaged = _DAMAGED + remote + b"/"

    def is_down(self, way: bytes) -> bool:
        """A remote that can't be read can't be written either."""
        marks = self._marks(self._down)
        return any(0 <= time.time() - marks.get(w, 0) / 1e9 < REST_SECONDS for w in (READING, way))

    def note_down(self, way: bytes) -> None:
        self._set(self._down + way)

    def note_up(self) -> None:
        self._delete(self._down + way for way in self._marks(self._down))

    def damaged_packs(self) -> set[bytes]:
        """An upload must not count on these, or the damage would pass to each new record."""
        return {bytes.fromhex(name.decode()) for name in self._marks(self._damaged)}

    def note_damaged(self, pack: bytes) -> None:
        self._set(self._damaged + pack.hex().encode())

    def note_mended(self, packs: Iterable[bytes]) -> None:
        self._delete(self._damaged + pack.hex().encode() for pack in packs)

    def _marks(self, prefix: bytes) -> dict[bytes, int]:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            return {name[len(prefix) :]: when for name, when in store.refs.last_uses(prefix)}
        return {}

    def _set(self, name: bytes) -> None:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            store.refs.set(name, Ref())

    def _delete(self, names: Iterable[bytes]) -> None:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            store.refs.delete(names)
