"""Decides when a remote is too slow. Only time spent waiting for it counts."""

from __future__ import annotations

import math

from snapcache.team.errors import DownError, NotWorthWaitingError

# A remote that is at least this fast never spends the budget; one that trickles does.
_SLOWEST_BYTES_A_SECOND = 128 << 10
_SLOWEST_ANSWER_SECONDS = 0.25


class WaitBudget:
    """Waiting drains a reserve of `seconds`; answers and bytes fill it up again."""

    def __init__(self, seconds: float) -> None:
        self.seconds = self._reserve = seconds or math.inf
        self._budget = math.inf
        self._saves_time = False

    def limit_search(self) -> None:
        self._budget, self._saves_time = 2 * self.seconds, False

    def limit_download(self, command_seconds: float) -> None:
        self._budget, self._saves_time = 2 * self.seconds + command_seconds, True

    def note(self, waited: float, moved: int, answers: int, overdraft: float = 0) -> None:
        """Raises when the budget is spent. `overdraft` is for progress that can't be seen."""
        earned = moved / _SLOWEST_BYTES_A_SECOND + answers * _SLOWEST_ANSWER_SECONDS
        self._reserve = min(self._reserve - waited + earned, self.seconds)
        self._budget -= waited
        if self._reserve + overdraft < 0 or (self._budget < 0 and not self._saves_time):
            raise DownError(f"is silent or too slow (the limit is {self.seconds:g} s)")
        if self._budget < 0:
            raise NotWorthWaitingError("sends a record more slowly than its command runs")
