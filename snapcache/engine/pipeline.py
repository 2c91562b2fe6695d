"""The one way of every task.

It bypasses the cache, looks in it, asks the team, verifies a sample and replays. Or else it runs,
captures, saves, uploads and collects. The second half is in `recording`, which a hit never loads.
"""

from __future__ import annotations

import os

from snapcache.engine.services import Services
from snapcache.records.disk import Disk
from snapcache.records.lookup import Miss
from snapcache.records.outcome import HIT, MISS
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.engine.kind import Kind
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task


class Pipeline:
    """Serves any number of tasks. Call `collect` after the last, once the user has been told."""

    def __init__(self, services: Services | None = None) -> None:
        self.services = services or Services()
        self.has_cache_grown = False

    def perform(self, kind: Kind) -> Outcome:
        outcome = self.obtain(kind)
        self.share(kind.task, outcome)
        return outcome

    def obtain(self, kind: Kind) -> Outcome:
        """All up to the saving, which must happen where the task's workspace can be seen."""
        if bypass := kind.bypass():
            from snapcache.engine.recording import run_uncached

            kind.task.places.close_left_open()
            return run_uncached(kind, *bypass)
        rate = self.services.verify_rate
        is_sampled = bool(rate) and int.from_bytes(os.urandom(4)) < rate * 2**32
        found = Miss() if kind.task.options.refresh else self._replay(kind, is_sampled)
        outcome = self._after_miss(kind, found, is_sampled) if isinstance(found, Miss) else found
        outcome.warning = self.services.warning or outcome.warning
        return outcome

    def share(self, task: Task, outcome: Outcome) -> None:
        """What follows `obtain`. It needs the host, where a shared folder can be written."""
        self.has_cache_grown |= outcome.kind != HIT or outcome.is_from_team
        name = outcome.record_name if outcome.kind == MISS else b""
        subtasks = {subtask.record_name for subtask in outcome.subtasks} - {b""}
        if name or subtasks:
            self.services.upload(task, name, subtasks)
            outcome.warning = self.services.warning or outcome.warning

    def collect(self) -> None:
        if self.has_cache_grown:
            self.services.collect()

    def _replay(self, kind: Kind, is_sampled: bool) -> Outcome | Miss:
        verified: set[bytes] = set()
        was_wrong = False
        try:
            while True:
                with kind.task.places.open_cache() as store:
                    disk = Disk(kind.task.workspace, store.stat_cache)
                    match = kind.look_up(store, disk)
                    if isinstance(match, Miss):
                        match.was_wrong = was_wrong
                        return match
                    if not is_sampled or match.name in verified:
                        return kind.replay(match, store, disk)
                verified.add(match.name)
                was_wrong |= not self.services.verify(kind, match)
        except (StoreError, OSError) as error:
            return Miss(unusable=str(error))

    def _after_miss(self, kind: Kind, miss: Miss, is_sampled: bool) -> Outcome:
        from snapcache.engine.recording import run_and_record

        if not miss.unusable and not kind.task.options.refresh:
            with (lock := kind.lock()) or _NoLock():
                has_arrived = lock is not None and _has_match(kind)
                is_fetched = not has_arrived and self.services.fetch(kind)
                if not has_arrived and not is_fetched:
                    return run_and_record(kind, miss)
            # Without the lock, which a verification may need.
            found = self._replay(kind, is_sampled)
            if not isinstance(found, Miss):
                found.is_from_team = is_fetched
                return found
            found.damage = found.damage or miss.damage
            miss = found
        with kind.lock() or _NoLock():
            return run_and_record(kind, miss)


class _NoLock:
    """As `contextlib.nullcontext`, whose import is a hundredth of a small miss."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def _has_match(kind: Kind) -> bool:
    try:
        with kind.task.places.open_cache() as store:
            disk = Disk(kind.task.workspace, store.stat_cache)
            return not isinstance(kind.look_up(store, disk), Miss)
    except (StoreError, OSError):
        return False
