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
        """Whether a record of the team's, whose observations hold here, is now in the cache."""
        return False

    def verify(self, kind: Kind, match: Match) -> bool:
        """Compare a replay with a real run. False if they differ; the record is then gone."""
        return True

    def upload(self, task: Task, record_name: bytes) -> None:
        """Offer the team a record that has just been stored."""

    def fetch_subtasks(self, task: Task) -> None:
        """Bring what the team has of a command's subtasks into the cache, before it runs."""

    def upload_subtasks(self, task: Task, record_names: Collection[bytes]) -> None:
        """Offer the team, as one batch, the records that a command's subtasks used or made."""

    def collect(self) -> None:
        """Bring the cache within its limits."""
