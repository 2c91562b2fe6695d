"""Finds the record of a key that matches the disk."""

from __future__ import annotations

from snapcache.paths import is_within
from snapcache.records.matching import failures, holds
from snapcache.records.record import Record, observations_at
from snapcache.records.roots import roots_of
from snapcache.records.storage import drop_record, mark_used, record_digest
from snapcache.records.terms import roots_in, terms_of
from snapcache_store.errors import DamagedDatabaseError, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from snapcache.reasons import Reason
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.record import Observation
    from snapcache.records.roots import Roots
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
        self.failed_record: Record | None = None
        # The record to compare with, if the task's kind knows better than the latest.
        self.nearest = b""
        self.binding = ""
        # What differs of the streams that it used; and of the variables that it may have known.
        self.stream = ""
        self.variable = ""
        self.obstacle = obstacle
        self.damage = damage
        self.unusable = unusable
        # A verification has just removed the record that matched.
        self.was_wrong = False
        # Why the task's kind turned down a record whose observations hold.
        self.refusal: Reason | None = None

    @property
    def is_failure_no_edit(self) -> bool:
        """Whether it lies outside the workspace, or the command itself writes there."""
        if not (self.failure and self.failed_record):
            return False
        path, changes = self.failure.path, self.failed_record.changes
        return path[:1] == b"/" or any(is_within(change.path, path) for change in changes)


def find_match(
    store: Store,
    key: Key,
    disk: Disk,
    environment: Mapping[bytes, bytes],
    *,
    strict: bool = False,
    refuse: Callable[[Match], Reason | None] | None = None,
    is_path_unused: Callable[[Record], bool] | None = None,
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
            if streams := differing_streams(record, key):
                miss.stream = miss.stream or streams[0]
            elif failure := next(all_failures(record, disk, environment, strict=strict), None):
                if not miss.failure:
                    miss.failure, miss.failed_record = failure, record
                suspects.add(failure.path)
            elif binding := binding_of(store, name, record, disk, environment, is_path_unused):
                miss.binding = miss.binding or binding
            elif known := known_variables(
                store, Match(name, record), key, disk, environment, strict
            ):
                miss.variable = miss.variable or next(iter(known))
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
    rows = observations_at(paths, data, disk.workspace)
    return not all(row.is_own or holds(row, disk) for row in rows)


def differing_streams(record: Record, key: Key) -> list[str]:
    """Of those that the run used."""
    used = terms_of(record).streams
    return [name for name in used if used[name] != key.streams.get(name, b"")]


def all_failures(
    record: Record, disk: Disk, environment: Mapping[bytes, bytes], *, strict: bool
) -> Iterator[Observation]:
    if not is_from_elsewhere(record, roots_of(disk.workspace, environment)):
        return failures(record, disk, strict=strict)
    from snapcache.records.relocation import failures_elsewhere

    return failures_elsewhere(record, disk, environment, strict=strict)


def binding_of(
    store: Store,
    name: bytes,
    record: Record,
    disk: Disk,
    environment: Mapping[bytes, bytes],
    is_path_unused: Callable[[Record], bool] | None = None,
) -> str:
    """Why a record whose observations hold can't serve this checkout; empty if it can."""
    if not is_from_elsewhere(record, roots := roots_of(disk.workspace, environment)):
        return ""
    from snapcache.records.binding import binding

    if verdict := binding(store, name, record, disk, roots):
        return verdict
    terms = terms_of(record)
    is_in_doubt = terms.path_asker and record.workspace != roots.workspace
    return terms.bound[0] if is_in_doubt and not (is_path_unused and is_path_unused(record)) else ""


def known_variables(
    store: Store,
    match: Match,
    key: Key,
    disk: Disk,
    environment: Mapping[bytes, bytes],
    strict: bool,
) -> dict[str, str]:
    """The volatile ones that differ now, and that the run could have known, each with how."""
    if terms_of(match.record).volatile == key.volatile:
        return {}
    from snapcache.records.volatile import Knowledge, differing_variables

    differing = differing_variables(match.record, key)
    if strict:
        return dict.fromkeys(differing, "--strict was given")
    return Knowledge(store, match.name, match.record, disk, environment).of(differing)


def is_from_elsewhere(record: Record, roots: Roots) -> bool:
    return bool(record.workspace and roots_in(record).left_for(roots))
