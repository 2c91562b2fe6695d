"""Finds the record of a key that matches the disk."""

from __future__ import annotations

from snapcache.records.matching import failing, failures, holds
from snapcache.records.record import Record, observations_at
from snapcache.records.storage import drop_record, mark_used, record_digest
from snapcache_store.errors import DamagedDatabaseError, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from snapcache.reasons import Reason
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.record import Observation
    from snapcache_store.store import Store

# Each try loads a record, so a key with thousands must not make its misses slow.
MAX_TRIES = 200


class Match:
    __slots__ = ("name", "record")

    def __init__(self, name: bytes, record: Record) -> None:
        self.name = name
        self.record = record


class Miss:
    """Why the most recently used record did not serve. All is empty if the key has none."""

    def __init__(self, *, obstacle: str = "", damage: str = "", unusable: str = "") -> None:
        self.failure: Observation | None = None
        self.binding = ""
        self.obstacle = obstacle
        self.damage = damage
        self.unusable = unusable
        # A verification has just removed the record that matched.
        self.was_wrong = False
        # Why the task's kind turned down a record whose observations hold.
        self.refusal: Reason | None = None


def find_match(
    store: Store,
    key: Key,
    disk: Disk,
    environment: Mapping[bytes, bytes],
    *,
    strict: bool = False,
    refuse: Callable[[Match], Reason | None] | None = None,
) -> Match | Miss:
    miss = Miss()
    suspects: set[bytes] = set()
    uses = store.refs.last_uses(key.prefix)
    for name, _ in uses[:MAX_TRIES]:
        try:
            data = store.blobs.get(record_digest(name))
            if suspects and _fails_at(suspects, data, disk):
                continue
            record = Record.decode(data)
            if failure := next(all_failures(record, disk, environment, strict=strict), None):
                miss.failure = miss.failure or failure
                suspects.add(failure.path)
            elif binding := binding_of(store, name, record, disk):
                miss.binding = miss.binding or binding
            elif refuse and (refusal := refuse(Match(name, record))):
                miss.refusal = miss.refusal or refusal
            else:
                mark_used(store, name, uses)
                return Match(name, record)
        except DamagedDatabaseError:
            raise
        except DamagedError as error:
            miss.damage = str(error)
            drop_record(store, name)
    return miss


def _fails_at(paths: Iterable[bytes], data: bytes, disk: Disk) -> bool:
    """An edit that fails one record tends to fail the others, which then need not be decoded."""
    return not all(row.is_own or holds(row, disk) for row in observations_at(paths, data))


def all_failures(
    record: Record, disk: Disk, environment: Mapping[bytes, bytes], *, strict: bool
) -> Iterator[Observation]:
    yield from failures(record, disk, strict=strict)
    if is_from_elsewhere(record, disk.workspace):
        from snapcache.records.relocation import observations_above

        yield from failing(observations_above(record, disk.workspace, environment), disk)


def binding_of(store: Store, name: bytes, record: Record, disk: Disk) -> str:
    if not is_from_elsewhere(record, disk.workspace):
        return ""
    from snapcache.records.relocation import binding

    return binding(store, name, record, disk)


def is_from_elsewhere(record: Record, workspace: bytes) -> bool:
    return record.workspace not in (b"", workspace)
