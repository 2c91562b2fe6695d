"""Notices a command that will miss for ever, and gives a setting that would end that."""

from __future__ import annotations

import os
from itertools import islice

from snapcache.records import record as kinds
from snapcache.records.explanations import differing_parts
from snapcache.records.lookup import all_failures
from snapcache.records.storage import load_record
from snapcache.records.terms import terms_of
from snapcache.wording import setting_line
from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.lookup import Miss
    from snapcache.records.record import Record
    from snapcache.records.task import Task
    from snapcache_store.store import Store

# With this run, three in a row. Many tools settle on their second.
_EARLIER_RUNS = 2
_MOST_PATHS = 5


def advice_for(store: Store, task: Task, key: Key, disk: Disk, miss: Miss) -> str:
    """Empty unless the last runs all missed for the same cause, and no edit explains it."""
    uses = store.refs.last_uses(key.command_prefix)[:_EARLIER_RUNS]
    try:
        records = [load_record(store, name) for name, _ in uses]
    except DamagedError:
        return ""
    if len(records) < _EARLIER_RUNS:
        return ""
    if variables := _ever_new_variables(records, key, miss):
        line = setting_line("ignore-env", [name[1:] for name in variables])
        return f"it does on every run; if that can't change the result, add {line}"
    if all(record.parts == key.parts for record in records):
        paths = set.intersection(*(_restless_paths(record, task, disk) for record in records))
        if paths:
            line = setting_line("ignore", sorted(map(os.fsdecode, paths)))
            return f"it does on every run; if that is only a cache or a log, add {line}"
    return ""


def _ever_new_variables(records: list[Record], key: Key, miss: Miss) -> list[str]:
    values = [{**terms_of(record).volatile, **record.parts} for record in records]
    values.append({**key.volatile, **key.parts})
    names = [miss.variable] if miss.variable else differing_parts(records[0].parts, key.parts)
    are_new = all(
        name[0] == "$" and len({each.get(name) for each in values}) == len(values) for name in names
    )
    command, shown = os.fsdecode(b" ".join(records[0].argv)), terms_of(records[0]).known
    is_used = any(name in shown or name[1:] in command for name in names)
    return names if are_new and not is_used else []


def _restless_paths(record: Record, task: Task, disk: Disk) -> set[bytes]:
    """Its failures, if all of them are outside the workspace or of the command's own making."""
    written = {change.path for change in record.changes}
    failures = all_failures(record, disk, task.environment, strict=task.options.strict)
    paths = set()
    for row in islice(failures, _MOST_PATHS + 1):
        is_filled = row.kind == kinds.LISTING and _is_only_written_in(row.path, record)
        # An output that is cleaned away between runs is no cache or log.
        is_rewritten = row.path in written and disk.status(row.path) is not None
        if is_rewritten or is_filled or row.path[:1] == b"/":
            paths.add(row.path)
        else:
            return set()
    return paths if len(paths) <= _MOST_PATHS else set()


def _is_only_written_in(folder: bytes, record: Record) -> bool:
    """As a folder of logs is, which the command lists and adds to."""
    inside = folder + b"/"
    return any(change.path.startswith(inside) for change in record.changes) and not any(
        row.path.startswith(inside) and row.kind == kinds.FILE for row in record.observations
    )
