"""The folder of each named fork: its lock and its state.

Beside `state` it holds an overlay's `upper` and `work`, or a `copy` and its `survey`; and `ages`.
"""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError, UsageError
from snapcache.forks.names import checked_name, unknown_name
from snapcache_store import locks
from snapcache_store.errors import BusyError, DamagedError
from snapcache_store.packing import unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.places import Places

STATE = b"/state"
_PATIENCE_SECONDS = 5.0
_LISTED = ("workspace", "backend", "setup", "snapshot", "created")
_FIELDS = {*_LISTED, "base", "layers", "records", "since_ns"}


def home_of(places: Places, name: str) -> bytes:
    return places.named_forks + b"/" + checked_name(name, "fork")


def list_forks(places: Places) -> list[dict[str, Any]]:
    """One whose state is damaged has None for all but its name."""
    forks = []
    for name in _names(places):
        home = places.named_forks + b"/" + os.fsencode(name)
        try:
            state, used = read_state(home), os.stat(home + STATE).st_mtime
        except FileNotFoundError:
            continue
        except DamagedError:
            state, used = {}, None
        forks.append({"name": name, **{field: state.get(field) for field in _LISTED}, "used": used})
    return forks


def read_state(home: bytes) -> dict[str, Any]:
    with open(home + STATE, "rb") as file:
        state = unpack(file.read())
    if not isinstance(state, dict) or not state.keys() >= _FIELDS:
        raise DamagedError("a fork's state is malformed")
    return state


def lock_home(places: Places, name: str, *, may_be_new: bool) -> int:
    home = home_of(places, name)
    while True:
        if may_be_new:
            os.makedirs(places.data, 0o700, exist_ok=True)
            os.makedirs(home, 0o700, exist_ok=True)
        try:
            lock = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            if may_be_new:
                continue
            raise no_such_fork(places, name) from None
        try:
            locks.acquire(lock, exclusive=True, patience=_PATIENCE_SECONDS)
        except BusyError:
            os.close(lock)
            raise SnapcacheError(f"fork `{name}` is in use; wait for its command to end") from None
        # Its last holder may have removed it.
        if os.fstat(lock).st_nlink:
            return lock
        os.close(lock)


def no_such_fork(places: Places, name: str) -> UsageError:
    return unknown_name(name, "fork", _names(places), "forks")


def _names(places: Places) -> list[str]:
    folder = places.named_forks
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return sorted(os.fsdecode(n) for n in names if os.path.exists(folder + b"/" + n + STATE))
