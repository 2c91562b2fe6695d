"""Decides when a failed request is tried again, and how long a remote is then left alone."""

from __future__ import annotations

from snapcache.team.errors import BusyError, DownError, PassingError

REST_SECONDS = 300
_BUSY_REST_SECONDS = 30
# Even where the timeout is "for ever", a remote that only ever says "later" must not hold a build.
_LONGEST_PATIENCE = 300
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5
_QUICK_PAUSES = (0.05, 0.2)


class Backoff:
    """For one request. `patience` is how many seconds it may be put off, all told."""

    def __init__(self, patience: float) -> None:
        self._left = min(patience, _LONGEST_PATIENCE)
        self._pause = _FIRST_PAUSE
        self._quick = list(_QUICK_PAUSES)

    def pause_after(self, error: DownError, chance: float) -> float:
        """Seconds until the next try. Raises if there is to be none.

        `chance` is from 0 to 1, and keeps the machines of one outage from returning together.
        """
        if isinstance(error, PassingError) and self._quick:
            return self._quick.pop(0)
        if not isinstance(error, BusyError):
            raise error
        least = max(error.seconds, _FIRST_PAUSE / 2)
        if least >= self._left:
            raise error if self._pause == _FIRST_PAUSE else outlasted(error)
        # Half of what is left, so that the last tries still fall within the timeout.
        pause = max(least, min(self._pause * (1 + chance) / 2, self._left / 2))
        self._left -= pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return pause


def outlasted(error: BusyError) -> BusyError:
    """A short pause that was kept to, and was not enough, says little about the next."""
    return BusyError(str(error), max(error.seconds, _BUSY_REST_SECONDS))


def rest_after(error: DownError) -> float:
    if isinstance(error, BusyError):
        return min(error.seconds or _BUSY_REST_SECONDS, REST_SECONDS)
    return REST_SECONDS
