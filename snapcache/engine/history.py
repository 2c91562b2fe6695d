"""Finds the records and runs that a user means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from snapcache.engine.journal import recent_runs
from snapcache.errors import UsageError
from snapcache.places import Places
from snapcache.records.key import RECORDS, command_prefix
from snapcache.records.roots import Roots, roots_of
from snapcache.records.storage import load_record
from snapcache_store.errors import DamagedError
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


def runs_in(places: Places, workspace: bytes) -> Iterator[dict[str, Any]]:
    """This workspace's, the latest first."""
    return (run for run in recent_runs(places) if run["workspace"] == workspace)


def prefix_of(run: dict[str, Any], environment: Mapping[bytes, bytes]) -> bytes:
    """That of the records of a run's command. A wasm guest knows no roots."""
    roots = Roots(b"") if run["verb"] == "wasm" else roots_of(run["workspace"], environment)
    return command_prefix(list(map(roots.hidden, run["argv"])), run["folder"])


def records_of_workspace(
    places: Places, workspace: bytes, store: Store, prefix: bytes = RECORDS
) -> list[bytes]:
    """Those that were made or used here, the latest first."""
    used = {run["record"] for run in runs_in(places, workspace)}
    return [
        name
        for name, _ in store.refs.last_uses(prefix)
        if name in used or _was_made_in(store, name, workspace)
    ]


def _was_made_in(store: Store, name: bytes, workspace: bytes) -> bool:
    try:
        return load_record(store, name).workspace == workspace
    except DamagedError:
        return False
