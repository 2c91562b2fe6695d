"""What this machine remembers about remotes. Losing any of it costs only time."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress

from snapcache.places import Places
from snapcache.team.backoff import REST_SECONDS
from snapcache.team.lifecycle import DAY
from snapcache_store.errors import StoreError
from snapcache_store.refs import Ref

_DOWN, _DAMAGED, _BATCHES = b"team/down/", b"team/damaged/", b"team/lasting/"
READING, WRITING = b"/read", b"/write"


class Memos:
    """`remote` is a short name, fit for a ref, that tells this remote from others."""

    def __init__(self, places: Places, remote: bytes) -> None:
        self._places = places
        self._down = _DOWN + remote
        self._damaged = _DAMAGED + remote + b"/"
        self._batches = _BATCHES + remote + b"/"

    def is_down(self, way: bytes) -> bool:
        """A remote that can't be read can't be written either."""
        return any(_lies_ahead(self._note(self._down + w), REST_SECONDS) for w in {READING, way})

    def note_down(self, way: bytes, seconds: float) -> None:
        self._set(self._down + way, _deadline(seconds))

    def note_up(self) -> None:
        self._delete(self._down + way for way in self._marks(self._down))

    def damaged_packs(self) -> set[bytes]:
        """An upload must not count on these, or the damage would pass to each new record."""
        return {bytes.fromhex(name.decode()) for name in self._marks(self._damaged)}

    def note_damaged(self, pack: bytes) -> None:
        self._set(self._damaged + pack.hex().encode())

    def note_mended(self, packs: Iterable[bytes]) -> None:
        self._delete(self._damaged + pack.hex().encode() for pack in packs)

    def has_batch(self, line: str) -> bool:
        """Whether a young batch of that command line was seen on the remote within a day."""
        return _lies_ahead(self._note(self._batches + line.encode()), DAY)

    def note_batch(self, line: str, *, is_there: bool) -> None:
        self._set(self._batches + line.encode(), _deadline(DAY if is_there else 0))

    def _note(self, name: bytes) -> bytes:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            return (store.refs.get(name) or Ref()).note
        return b""

    def _marks(self, prefix: bytes) -> list[bytes]:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            return [name[len(prefix) :] for name, _ in store.refs.last_uses(prefix)]
        return []

    def _set(self, name: bytes, note: bytes = b"") -> None:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            store.refs.set(name, Ref(note=note))

    def _delete(self, names: Iterable[bytes]) -> None:
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            store.refs.delete(names)


def _deadline(seconds: float) -> bytes:
    return int((time.time() + seconds) * 1000).to_bytes(8)


def _lies_ahead(deadline: bytes, longest: float) -> bool:
    """One that is further off than any could be was set by a clock that has since gone back."""
    return 0 < int.from_bytes(deadline) / 1000 - time.time() <= longest
