"""What came of a task."""

from __future__ import annotations

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from snapcache.reasons import Reason

HIT, MISS, UNCACHED = "hit", "miss", "uncached"


class SubtaskOutcome(NamedTuple):
    """What came of one subtask."""

    kind: str
    argv: Sequence[bytes]
    folder: bytes
    # A reason's code, and its sentence.
    reason: str
    sentence: str
    record_name: bytes
    seconds: float
    # Its share of the command's time, less what it cost us. So it is below 0 if it ran.
    saved_seconds: float
    # How it differed from its record, if it was verified.
    difference: str
    pid: int
    # The CPU that its worker spent on it.
    worker_seconds: float


class Outcome:
    """MISS means that it ran and was stored; UNCACHED that it ran and was not."""

    def __init__(
        self, kind: str, backend: str, reason: Reason | None = None, detail: str = ""
    ) -> None:
        self.kind = kind
        self.backend = backend
        self.reason = reason
        self.detail = detail
        # What would end a run of misses.
        self.advice = ""
        self.status = 0  # the exit code, or minus the signal that killed it
        self.command_seconds = 0.0  # of this run, or for a hit of the recorded one
        self.files_restored = 0
        self.record_name = b""
        self.is_from_team = False
        # A fault of the cache or the host that the user should know of. There is at most one.
        self.warning = ""
        # Our own failure, shown even when quiet.
        self.error = ""
        # In plain values: each SubtaskOutcome, and each Span if they were asked for.
        self.subtask_values: list[Any] = []
        self.span_values: list[Any] = []
        self.supervisor_seconds = 0.0  # of CPU

    @property
    def subtasks(self) -> list[SubtaskOutcome]:
        return list(map(SubtaskOutcome._make, self.subtask_values))

    def mark_uncached(self, reason: Reason, detail: str) -> None:
        self.kind, self.reason, self.detail, self.advice = UNCACHED, reason, detail, ""

    def as_values(self) -> dict[str, Any]:
        """Fit for marshal, to pass it to another process of this same program."""
        return {**vars(self), "reason": self.reason and self.reason.name}

    def take_values(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)
        if values["reason"]:
            from snapcache.reasons import Reason

            self.reason = Reason[values["reason"]]

    @property
    def sentence(self) -> str:
        if not self.reason:
            return "all observations hold"
        return ", as ".join(filter(None, (self.reason.sentence(self.detail), self.advice)))


def counts_of(subtasks: Sequence[SubtaskOutcome]) -> dict[str, int]:
    kinds = [subtask.kind for subtask in subtasks]
    return {kind: kinds.count(kind) for kind in (HIT, MISS, UNCACHED)}
