"""Describes a record."""

from __future__ import annotations

from typing import Any

from snapcache.engine.history import record_named, runs_in
from snapcache.engine.journal import recent_runs
from snapcache.engine.subtask_history import subtask_fields, subtasks_of
from snapcache.errors import UsageError
from snapcache.records import record as kinds
from snapcache.records.outcome import MISS
from snapcache.records.record import Record
from snapcache.records.storage import load_record, record_id
from snapcache.settings.context import Context
from snapcache_store.store import Store

_OBSERVED = {
    kinds.ABSENT: "absent",
    kinds.FILE: "file",
    kinds.FOLDER: "folder",
    kinds.LINK: "link",
    kinds.KIND: "exists",
    kinds.LISTING: "listing",
    kinds.TRUNCATABLE: "writable",
    kinds.REPLACEABLE: "replaceable",
    kinds.SOLE: "unlinked",
}
_DONE = {
    kinds.DELETE: "delete",
    kinds.MAKE_FOLDER: "folder",
    **dict.fromkeys(kinds.WRITES, "write"),
    kinds.SET_MODE: "mode",
    kinds.MAKE_LINK: "link",
    kinds.HARD_LINK: "hard-link",
}


def record_fields(context: Context, typed_id: str | None) -> dict[str, Any]:
    """The fields of `show --json`. With no id, of the record last used in this workspace."""
    with context.places.open_cache() as store:
        name = record_named(store, typed_id) if typed_id else _latest(context, store)
        runs = recent_runs(context.places)
        made_by = next((r for r in runs if r["record"] == name and r["outcome"] == MISS), None)
        subtasks = list(map(subtask_fields, subtasks_of(store, made_by)))
        return {**_describe(name, load_record(store, name)), "subtasks": subtasks}


def _latest(context: Context, store: Store) -> bytes:
    for run in runs_in(context.places, context.workspace):
        name: bytes = run["record"]
        if name and store.refs.get(name):
            return name
    raise UsageError("this workspace has no record yet; make one with `snapcache run -- CMD`")


def _describe(name: bytes, record: Record) -> dict[str, Any]:
    return {
        "record": record_id(name),
        "command": record.argv,
        "workspace": record.workspace or None,
        "folder": record.folder,
        "created": record.created,
        "seconds": record.seconds,
        "variables": sorted(part[1:] for part in record.parts if part.startswith("$")),
        "observations": [
            {
                "path": seen.path,
                "kind": _OBSERVED[seen.kind],
                "digest": seen.value.hex() if seen.kind == kinds.FILE else None,
            }
            for seen in record.observations
        ],
        "changes": [
            {"path": path, "action": _DONE[action], "size": size}
            for path, action, _, _, size in record.changes
        ],
    }
