"""What came of a plan, and the fields of its report."""

from __future__ import annotations

from snapcache.engine.journal import saved_seconds
from snapcache.records.outcome import HIT, MISS, counts_of
from snapcache.records.storage import record_id
from snapcache.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from snapcache.records.outcome import Outcome, SubtaskOutcome


class Result:
    """`seconds` is how long it took with snapcache."""

    def __init__(self, outcome: Outcome, seconds: float) -> None:
        self.outcome = outcome
        self.seconds = seconds
        # Those that the events have not told.
        self.warnings = [outcome.warning] if outcome.warning else []

    def saved_seconds(self) -> float:
        return saved_seconds(self.outcome, self.seconds)

    def summary(self) -> str:
        """The status line; empty if a warning says the same."""
        outcome = self.outcome
        if outcome.sentence in self.warnings:
            return ""
        if outcome.kind != HIT:
            return self.with_saving(outcome.kind, outcome.sentence + of_subtasks(outcome.subtasks))
        return self.with_saving(HIT, f"{counted(outcome.files_restored, 'file')} restored")

    def with_saving(self, *parts: str) -> str:
        saved = self.saved_seconds()
        return ", ".join((*parts, f"{duration(saved)} saved") if saved >= 0.001 else parts)

    def fields(self) -> dict[str, Any]:
        outcome = self.outcome
        return {
            "outcome": outcome.kind,
            "reason": outcome.sentence,
            "reason_code": outcome.reason.code if outcome.reason else None,
            "backend": outcome.backend,
            "exit_code": outcome.status if outcome.status >= 0 else 128 - outcome.status,
            "record": record_id(outcome.record_name) or None,
            "files_restored": outcome.files_restored,
            "subtasks": counts_of(outcome.subtasks),
            "warning": outcome.warning or None,
            "timings": {
                "total_seconds": round(self.seconds, 6),
                "command_seconds": round(outcome.command_seconds, 6),
                "saved_seconds": round(max(self.saved_seconds(), 0.0), 6),
            },
        }


def of_subtasks(subtasks: Sequence[SubtaskOutcome]) -> str:
    """The part of a status line that counts them."""
    counts = counts_of(subtasks)
    if counts[HIT]:
        return f"; {counts[HIT]:,} of {counted(len(subtasks), 'subtask')} replayed"
    return f"; {counted(counts[MISS], 'subtask')} stored" if counts[MISS] else ""
