"""What the pipeline needs of the layers above it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from snapcache.engine.kind import Kind
    from snapcache.records.lookup import Match
    from snapcache.records.task import Task


class Services:
    """As they stand, there is no team cache, no verification and no limit.

    No store is open during a call, and none of them fails: a fault is left in `warning`.
    """

    # The share of hits that `verify` is asked about.
    verify_rate = 0.0
    warning = ""

    def fetch(self, kind: Kind) -> bool:
        """Whether a record of the team's, whose observations hold here, is now in the cache.

        If none is, it brings what the team has of the task's subtasks.
        """
        return False

    def verify(self, kind: Kind, match: Match) -> bool:
        """Compare a replay with a real run. False if they differ; the record is then gone."""
        return True

    def upload(self, task: Task, record_name: bytes, subtasks: Collection[bytes]) -> None:
        """Offer the team a new record, if there is one, and those that subtasks used or made."""

    def collect(self) -> None:
        """Bring the cache within its limits."""
