"""Would a task hit, and if not, what differs from its nearest record? Nothing is run."""

from __future__ import annotations

from typing import NamedTuple

from snapcache.reasons import Reason
from snapcache.records.disk import Disk
from snapcache.records.explanations import (
    describe_failure,
    differing_parts,
    explain_miss,
    nearest_key,
)
from snapcache.records.key import OUTPUT_PARTS, WIDTHS, Key
from snapcache.records.lookup import Match, Miss, all_failures, differing_streams, known_variables
from snapcache.records.matching import NEWER
from snapcache.records.record import LISTING
from snapcache.records.replay.restoration import NotReplayableError, Restoration
from snapcache.records.storage import load_record
from snapcache.records.task import Task
from snapcache.records.terms import terms_of
from snapcache_store.errors import DamagedError
from snapcache_store.store import Store

_RECORDS_COMPARED = 16
_KINDS = {LISTING: "listing", NEWER: "order"}


class Difference(NamedTuple):
    kind: str  # "file", "listing", "order", "variable" or "key"
    name: str | bytes
    sentence: str


class Diagnosis(NamedTuple):
    """Without a reason it would hit. `record_name` is the matching or the nearest record."""

    reason: Reason | None
    detail: str
    record_name: bytes
    differences: list[Difference]


def diagnose(store: Store, task: Task, key: Key, disk: Disk, found: Match | Miss) -> Diagnosis:
    if isinstance(found, Match):
        miss = Miss()
        try:
            Restoration(found.record, disk, store.blobs)
        except NotReplayableError as error:
            miss.obstacle = str(error)
        except DamagedError as error:
            miss.damage = str(error)
        else:
            return Diagnosis(None, "", found.name, [])
        return Diagnosis(*explain_miss(store, key, disk, miss), found.name, [])

    names = [name for name, _ in store.refs.last_uses(key.prefix)[:_RECORDS_COMPARED]]
    if found.nearest or found.refusal:
        names = [found.nearest] if found.nearest else []
    elif not names and (nearest := nearest_key(store, key)):
        names = [nearest[0]]
    compared = [(name, _differences(store, name, task, key, disk)) for name in names]
    name, differences = min(compared, key=lambda pair: len(pair[1]), default=(b"", []))
    reason, detail = explain_miss(store, key, disk, found)
    if reason is Reason.INPUT_CHANGED and differences:
        detail = differences[0].sentence
    return Diagnosis(reason, detail, name, differences)


def with_outputs_as_recorded(store: Store, key: Key) -> Key:
    """Where `why` prints to says nothing of where the command would, so assume as it last did."""
    for name, _ in store.refs.last_uses(key.command_prefix)[:1]:
        try:
            record = load_record(store, name)
        except DamagedError:
            continue
        recorded, used = record.parts, terms_of(record).streams
        key = key.with_parts({part: recorded[part] for part in OUTPUT_PARTS if part in recorded})
        key.streams = {**key.streams, **{part: used[part] for part in WIDTHS if part in used}}
    return key


def _differences(store: Store, name: bytes, task: Task, key: Key, disk: Disk) -> list[Difference]:
    record = load_record(store, name)
    differences: list[Difference] = []
    failures = list(all_failures(record, disk, task.environment, strict=task.options.strict))
    differences += (Difference("key", n, f"{n} changed") for n in differing_streams(record, key))
    # Which volatile variables count shows only while the inputs are those of the run.
    known = (
        {}
        if failures
        else known_variables(
            store, Match(name, record), key, disk, task.environment, task.options.strict
        )
    )
    for part in (*differing_parts(record.parts, key.parts), *known):
        is_set = part in key.parts or part in key.volatile
        was_set = part in record.parts or part in terms_of(record).volatile
        now = (
            "has another value" if is_set and was_set else f"is {'set' if is_set else 'unset'} now"
        )
        if part.startswith("$"):
            how = f", and {known[part]}" if part in known else ""
            differences.append(Difference("variable", part[1:], f"{part} {now}{how}"))
        else:
            differences.append(Difference("key", part, f"{part} changed"))
    for failure in failures:
        kind = _KINDS.get(failure.kind, "file")
        differences.append(Difference(kind, failure.path, describe_failure(failure, disk)))
    return list(dict.fromkeys(differences))
