"""Finds the record that a user names."""

from __future__ import annotations

from snapcache.errors import UsageError
from snapcache.tasks.key import RECORDS
from snapcache_store.store import Store

_SHORTEST_ID = 4


def record_named(store: Store, typed: str) -> bytes:
    """Takes a record's id, or enough of its beginning."""
    wanted = typed.strip().lower().encode(errors="replace")
    names = [
        name
        for name, _ in store.refs.last_uses(RECORDS)
        if len(wanted) >= _SHORTEST_ID and name.rpartition(b"/")[2].startswith(wanted)
    ]
    if not names:
        raise UsageError(f"there is no record {typed}; `snapcache log` shows their ids")
    if len(names) > 1:
        raise UsageError(f"{len(names)} records begin with {typed}; give more of the id")
    return names[0]
