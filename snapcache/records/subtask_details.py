"""What a subtask's record holds beyond any other. Its format is in docs/records.md."""

from __future__ import annotations

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.record import Record

_NAME = "subtask"
# Among the details of a command's record: how many of its subtasks had records.
HAD_SUBTASKS = "subtasks"


class SubtaskDetails(NamedTuple):
    # Why it may be replayed.
    grounds: str
    # The run of the command that made it.
    run: bytes
    cpu_seconds: float
    # How many subtasks ran at once when it began.
    jobs: int
    # See `capture.replayed_touches`.
    uses: bytes

    def stored(self) -> dict[str, object]:
        return {_NAME: (self.grounds, self.run, self.cpu_seconds, self.jobs, self.uses)}


def details_of(record: Record) -> SubtaskDetails | None:
    """None unless it is a sound subtask's."""
    match record.details.get(_NAME):
        case (str(grounds), bytes(run), float(seconds), int(jobs), bytes(uses)) if (
            jobs > 0 and 0 <= seconds < 1e11
        ):
            return SubtaskDetails(grounds, run, seconds, jobs, uses)
    return None
