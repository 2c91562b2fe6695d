"""Tells the user, the report file and the journal what came of a task."""

from __future__ import annotations

import os
import time

from snapcache.cli.messages import say
from snapcache.engine.journal import append_run, saved_seconds
from snapcache.errors import UsageError
from snapcache.records.outcome import HIT
from snapcache.records.storage import record_id
from snapcache.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task
    from snapcache.settings.context import Context


def check_report_path(path: str | None, flag: str = "--report") -> None:
    """Refuse before the command runs, not after."""
    if path is None:
        return
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.access(place, os.W_OK):
        raise UsageError(f"{flag} {path} can't be written; name a file in a writable folder")


def conclude(
    context: Context,
    task: Task,
    outcome: Outcome,
    *,
    quiet: bool,
    report: str | None,
    more_fields: Mapping[str, object] | None = None,
) -> int:
    """Returns the exit status."""
    seconds = time.monotonic() - context.began
    append_run(task, outcome, seconds, "wasm" if outcome.backend == "memory" else context.words[0])
    if outcome.error:
        say(f"error: {outcome.error}")
    elif not quiet:
        if outcome.warning:
            say(f"warning: {outcome.warning}")
        if outcome.warning != outcome.sentence:
            say(_summary(outcome, seconds))
    if report is not None:
        write_report(report, {**report_fields(outcome, seconds), **(more_fields or {})})
    return outcome.status


def report_fields(outcome: Outcome, seconds: float) -> dict[str, object]:
    return {
        "outcome": outcome.kind,
        "reason": outcome.sentence,
        "reason_code": outcome.reason.code if outcome.reason else None,
        "backend": outcome.backend,
        "exit_code": outcome.status if outcome.status >= 0 else 128 - outcome.status,
        "record": record_id(outcome.record_name) or None,
        "files_restored": outcome.files_restored,
        "warning": outcome.warning or None,
        "timings": {
            "total_seconds": round(seconds, 6),
            "command_seconds": round(outcome.command_seconds, 6),
            "saved_seconds": round(saved_seconds(outcome, seconds), 6),
        },
    }


def write_report(path: str, fields: Mapping[str, object]) -> None:
    import json

    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(fields, indent=2) + "\n")


def _summary(outcome: Outcome, seconds: float) -> str:
    if outcome.kind != HIT:
        return f"{outcome.kind}, {outcome.sentence}"
    saved = saved_seconds(outcome, seconds)
    restored = f"hit, {counted(outcome.files_restored, 'file')} restored"
    return f"{restored}, {duration(saved)} saved" if saved >= 0.001 else restored
