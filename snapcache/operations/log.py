"""Lists recent runs."""

from __future__ import annotations

from itertools import islice
from typing import Any

from snapcache.engine.history import runs_in
from snapcache.engine.journal import recent_runs
from snapcache.records.storage import record_id
from snapcache.settings.context import Context


def logged_runs(context: Context, limit: int, *, everywhere: bool) -> list[dict[str, Any]]:
    """The entries of `log --json`, the latest first."""
    runs = recent_runs(context.places) if everywhere else runs_in(context.places, context.workspace)
    return list(map(_fields, islice(runs, limit)))


def _fields(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "time": run["time"],
        "workspace": run["workspace"],
        "folder": run["folder"],
        "command": run["argv"],
        "outcome": run["outcome"],
        "reason": run["sentence"] or None,
        "reason_code": run["reason"] or None,
        "exit_code": run["status"] if run["status"] >= 0 else 128 - run["status"],
        "seconds": run["seconds"],
        "saved_seconds": run["saved"],
        "record": record_id(run["record"]) or None,
    }
