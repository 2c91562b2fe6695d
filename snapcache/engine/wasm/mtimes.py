"""The modification times that a guest gave its outputs, as a record's details hold them."""

from __future__ import annotations

from snapcache.records.record import DELETE
from snapcache.records.replay.restoration import NotReplayableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.record import Record

MTIMES = "mtimes"
# In the year 2262. WASI's times go further, but those of the kernel's calls and of trees do not.
LATEST_NS = (1 << 63) - 1


def mtimes_of(record: Record) -> dict[bytes, int]:
    """Raises NotReplayableError unless each is a time for a path that the record makes."""
    rows = record.details.get(MTIMES, ())
    made = {change.path for change in record.changes if change.action != DELETE}

    def is_valid(row: object) -> bool:
        match row:
            case (bytes(path), int(time_ns)):
                return path in made and 0 <= time_ns <= LATEST_NS
        return False

    if not isinstance(rows, tuple) or not all(map(is_valid, rows)):
        raise NotReplayableError("its record holds a time that no guest can have set")
    return dict(rows)
