"""Keeps a step's miss from being explained by another project's record. All have one `npm ci`."""

from __future__ import annotations

from snapcache.reasons import Reason
from snapcache.records.disk import Disk
from snapcache.records.key import Key
from snapcache.records.lookup import Miss, all_failures
from snapcache.records.matching import holds
from snapcache.records.record import FILE, Record
from snapcache.records.storage import load_record
from snapcache.records.task import Task
from snapcache_store.errors import DamagedError
from snapcache_store.store import Store

_RECORDS_TRIED = 20


def miss_among_kin(store: Store, task: Task, key: Key, disk: Disk, miss: Miss) -> Miss:
    if miss.damage or miss.binding:
        return miss
    for name, _ in store.refs.last_uses(key.command_prefix)[:_RECORDS_TRIED]:
        try:
            record = load_record(store, name)
        except DamagedError:
            continue
        if is_kin(record, disk):
            failures = all_failures(record, disk, task.environment, strict=False)
            miss.failure = next(failures, None) if name.startswith(key.prefix) else None
            miss.nearest = name
            return miss
    miss.refusal = Reason.FIRST_RUN
    return miss


def is_kin(record: Record, disk: Disk) -> bool:
    """It ran here, or half of the project's files that it read are the same here."""
    files = [row for row in record.observations if row.kind == FILE and row.path[:1] != b"/"]
    return record.workspace == disk.workspace or 2 * sum(holds(r, disk) for r in files) >= len(
        files
    )
