"""What the pipeline asks of a kind of task: its key, its replay and its capture."""

from __future__ import annotations

from snapcache.records.lookup import Match, find_match
from snapcache.tracing.nesting import is_observed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextlib import AbstractContextManager

    from snapcache.reasons import Reason
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.lookup import Miss
    from snapcache.records.outcome import Outcome
    from snapcache.records.record import Record
    from snapcache.records.task import Task
    from snapcache_store.store import Store


class Kind:
    """One task, as the pipeline sees it. Its records' paths are relative to `task.workspace`.

    Making one is cheap, and loads only what a hit needs.
    """

    # Whether a run of misses is answered with a setting that would end it.
    is_advised = False

    def __init__(self, task: Task, key: Key | None = None) -> None:
        self.task = task
        self.backend = task.options.backend
        self._key = key

    @property
    def key(self) -> Key:
        """Made at its first use, since that may hash a large file."""
        self._key = self._key or self.make_key()
        return self._key

    @property
    def has_subtasks(self) -> bool:
        """Whether a run of it may have any."""
        return False

    def make_key(self) -> Key:
        raise NotImplementedError

    def keys(self) -> Iterable[Key]:
        """Each under which a record may serve."""
        return (self.key,)

    def bypass(self) -> tuple[Reason, str] | None:
        """Why the cache must be left alone, if it must."""
        if not self.task.options.no_cache and not is_observed():
            return None
        from snapcache.reasons import Reason

        return Reason.NO_CACHE if self.task.options.no_cache else Reason.NESTED, ""

    def lock(self) -> AbstractContextManager[None] | None:
        """For work so slow that others who want the same should wait for its record."""
        return None

    def look_up(self, store: Store, disk: Disk) -> Match | Miss:
        task, misses = self.task, []
        for key in self.keys():
            found = find_match(
                store,
                key,
                disk,
                task.environment,
                strict=task.options.strict,
                refuse=lambda match: self.refusal(store, match),
                is_path_unused=self.is_path_unused,
            )
            if isinstance(found, Match):
                return found
            misses.append(found)
        return max(misses, key=lambda miss: (bool(miss.refusal), any(vars(miss).values())))

    def refusal(self, store: Store, match: Match) -> Reason | None:
        """Why a record that matches must not be replayed, if it must not."""
        return None

    def is_path_unused(self, record: Record) -> bool:
        """Whether it is sure that a source which mentions `__FILE__` makes no use of it."""
        return False

    def use_key(self, key: Key) -> None:
        """A run has shown under which of the keys its record belongs."""
        self._key = key

    def replay(self, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        """After a Miss or a StoreError, the task can still be run for real."""
        raise NotImplementedError

    def prepare_run(self) -> None:
        """A chance to load what a run will need, while the team cache is being asked."""

    def new_run(self, outcome: Outcome) -> Run:
        raise NotImplementedError


class Run:
    """One real run of a task, which fills in `outcome`. It is observed if that begins as a MISS."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def execute(self, untraceable: str) -> None:
        """`untraceable` is why an earlier run failed under the tracer, if one did.

        Raises UncacheableError once it has run, if how it ended rules out a record.
        """
        raise NotImplementedError

    def capture(self, store: Store) -> Record:
        """Stores the record's blobs. Raises UncacheableError."""
        raise NotImplementedError

    def deliver(self) -> None:
        """Bring its results to where the user expects them, whether or not they were stored."""

    def close(self) -> None:
        """Free what it holds. This is called however it has ended."""
