"""Keeps what came of each run's subtasks, for `why`, `show`, `forget` and `push`.

The list is in the cache, named by the run's time in the journal. Losing it loses nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from snapcache.places import Places
from snapcache.records.outcome import SubtaskOutcome
from snapcache.records.storage import record_id
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_LISTS = b"subtasks/"


def keep_subtasks(places: Places, run_time: float, subtasks: Sequence[Any]) -> None:
    """Never fails."""
    with suppress(StoreError, OSError), places.open_cache() as store:
        with store.blobs.writer() as writer:
            digest = writer.add(pack(list(subtasks)))
        store.refs.set(_name(run_time), Ref([digest]))


def subtasks_of(store: Store, run: Mapping[str, Any] | None) -> list[SubtaskOutcome]:
    """`run` is from the journal."""
    ref = store.refs.get(_name(run["time"])) if run else None
    with suppress(DamagedError):
        rows = unpack(store.blobs.get(ref.blobs[0])) if ref and ref.blobs else ()
        if isinstance(rows, tuple):
            return list(map(SubtaskOutcome._make, rows))
    return []


def records_used(store: Store, runs: Iterable[Mapping[str, Any]]) -> set[bytes]:
    """The names of their subtasks' records that the cache still has."""
    names = {subtask.record_name for run in runs for subtask in subtasks_of(store, run)}
    return {name for name in names if name and store.refs.get(name)}


def subtask_fields(subtask: SubtaskOutcome) -> dict[str, Any]:
    return {
        "command": subtask.argv,
        "folder": subtask.folder,
        "outcome": subtask.kind,
        "reason": subtask.sentence if subtask.reason else None,
        "reason_code": subtask.reason or None,
        "record": record_id(subtask.record_name) or None,
        "seconds": round(subtask.seconds, 6),
    }


def _name(run_time: float) -> bytes:
    return _LISTS + run_time.hex().encode()
