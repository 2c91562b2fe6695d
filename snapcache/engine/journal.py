"""The journal of recent runs, for `log`, `why` and `stats`. Losing it loses nothing else."""

from __future__ import annotations

import os
import time

from snapcache.records.outcome import HIT
from snapcache_store.errors import DamagedError
from snapcache_store.files import open_own
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from snapcache.places import Places
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task

# Entries are appended without a lock. The marker lets a reader find the next after a torn one.
_MARKER = b"\xc1run\xc1"
# About 15,000 runs. One older file is kept.
_ROTATE_BYTES = 4 << 20
# Of a longer command, only the beginning is kept.
MOST_WORDS = 200
_FIELDS = {
    "time": float,
    "workspace": bytes,
    "folder": bytes,
    "argv": tuple,
    "outcome": str,
    "reason": str,
    "sentence": str,
    "status": int,
    "seconds": float,
    "saved": float,
    "record": bytes,
    "verb": str,
    "options": dict,
}


def saved_seconds(outcome: Outcome, seconds: float) -> float:
    """Below 0 for a run whose subtasks saved less than tracing and storing cost."""
    if outcome.kind == HIT:
        return max(outcome.command_seconds - seconds, 0.0)
    if not outcome.subtask_values:
        return 0.0
    cost = seconds - outcome.command_seconds + outcome.supervisor_seconds
    return sum(subtask.saved_seconds for subtask in outcome.subtasks) - cost


def append_run(task: Task, outcome: Outcome, seconds: float, verb: str = "run") -> None:
    """`seconds` is how long it took with snapcache; `verb` is run, fork or wasm. Never fails."""
    now = time.time()
    if outcome.subtask_values:
        from snapcache.engine.subtask_history import keep_subtasks

        keep_subtasks(task.places, now, outcome.subtask_values)
    values = (
        now,
        task.workspace,
        task.relative_folder,
        task.argv[:MOST_WORDS],
        outcome.kind,
        outcome.reason.code if outcome.reason else "",
        outcome.sentence if outcome.reason else "",
        outcome.status,
        seconds,
        saved_seconds(outcome, seconds),
        outcome.record_name,
        verb,
        task.options.stored(),
    )
    path = task.places.journal
    try:
        descriptor = open_own(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, _MARKER + pack(values))
            if os.lseek(descriptor, 0, os.SEEK_CUR) > _ROTATE_BYTES:
                os.rename(path, path + b".old")
        finally:
            os.close(descriptor)
    except OSError:
        pass


def recent_runs(places: Places) -> Iterator[dict[str, Any]]:
    """Latest first, each with the fields named above."""
    for path in (places.journal, places.journal + b".old"):
        try:
            with open(path, "rb") as file:
                entries = file.read().split(_MARKER)[1:]
        except OSError:
            continue
        for entry in reversed(entries):
            try:
                values = unpack(entry)
            except DamagedError:
                continue
            if isinstance(values, tuple) and list(map(type, values)) == list(_FIELDS.values()):
                run = dict(zip(_FIELDS, values, strict=True))
                if all(isinstance(word, bytes) for word in run["argv"]) and 0 < run["time"] < 1e11:
                    yield run


def is_run_of(run: dict[str, Any], task: Task) -> bool:
    command = (task.workspace, task.relative_folder, task.argv[:MOST_WORDS])
    return (run["workspace"], run["folder"], run["argv"]) == command
