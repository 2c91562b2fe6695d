"""Says in words why a record does not serve."""

from __future__ import annotations

import os
from collections.abc import Mapping
from stat import S_IFMT, S_IMODE, S_ISDIR, S_ISREG

from snapcache.named_tuple import NamedTuple
from snapcache.paths import some_of
from snapcache.reasons import Reason
from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.key import ANY_LOGIN, OUTPUT_PARTS, Key
from snapcache.records.lookup import Miss
from snapcache.records.matching import LOCKED, NEWER, counted_entries, failing, unmet_need
from snapcache.records.storage import load_record
from snapcache.records.variables import OF_A_LOGIN
from snapcache_store.errors import DamagedError
from snapcache_store.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.record import Observation, Record

_NEIGHBOURS_TRIED = 8


class Neighbour(NamedTuple):
    name: bytes
    record: Record


def explain_miss(store: Store, key: Key, disk: Disk, miss: Miss) -> tuple[Reason, str]:
    if miss.was_wrong:
        return Reason.RECORD_DIFFERED, ""
    if miss.damage:
        return Reason.RECORD_DAMAGED, miss.damage
    if miss.obstacle:
        return Reason.NOT_REPLAYABLE, miss.obstacle
    if miss.refusal:
        return miss.refusal, ""
    if miss.binding:
        return Reason.BOUND, miss.binding
    if miss.variable:
        return Reason.KEY_DIFFERS, miss.variable
    if miss.failure:
        return Reason.INPUT_CHANGED, describe_failure(_edit(miss, disk) or miss.failure, disk)
    if miss.stream:
        return Reason.KEY_DIFFERS, miss.stream
    chosen = miss.nearest and Neighbour(miss.nearest, load_record(store, miss.nearest))
    if nearest := chosen or nearest_key(store, key):
        recorded = nearest.record.parts
        differing = differing_parts(recorded, key.parts)
        # A subtask's key holds its streams and its login only if they mattered.
        login = [f"${name}" for name in OF_A_LOGIN] if ANY_LOGIN in recorded else []
        idle = {*OUTPUT_PARTS, *login}.difference(recorded) | {ANY_LOGIN}
        telling = [name for name in differing if name not in idle]
        return Reason.KEY_DIFFERS, some_of(telling or differing)
    return Reason.FIRST_RUN, ""


def _edit(miss: Miss, disk: Disk) -> Observation | None:
    """An edited source tells more than a folder that has gained the last build's outputs."""
    record, failure = miss.failed_record, miss.failure
    if not (record and failure and failure.kind == kinds.LISTING):
        return None
    # In another checkout a text may differ by its path alone.
    if record.workspace != disk.workspace:
        return None
    written = {change.path for change in record.changes}
    files = (row for row in record.observations if row.kind == kinds.FILE and row.path[:1] != b"/")
    return next(failing([row for row in files if row.path not in written], disk), None)


def nearest_key(store: Store, key: Key) -> Neighbour | None:
    """The recent record of the same command whose key differs least."""
    neighbours = []
    for name, _ in store.refs.last_uses(key.command_prefix)[:_NEIGHBOURS_TRIED]:
        try:
            neighbours.append(Neighbour(name, load_record(store, name)))
        except DamagedError:
            continue
    return min(
        neighbours, key=lambda n: len(differing_parts(n.record.parts, key.parts)), default=None
    )


def differing_parts(recorded: Mapping[str, bytes], present: Mapping[str, bytes]) -> list[str]:
    return sorted(name for name in {*recorded, *present} if recorded.get(name) != present.get(name))


def describe_failure(observation: Observation, disk: Disk) -> str:
    path, kind, mode, value, _ = observation
    name, status = os.fsdecode(path), disk.status(path)
    if kind == NEWER:
        return f"{name} is no longer as old as it was against {os.fsdecode(value)}"
    if kind == LOCKED:
        return f"{name} is locked by another process"
    if kind == kinds.LISTING:
        entries, uncounted = value
        before = set(filter(None, entries.split(b"/")))
        now = set(counted_entries(disk.listing(path), uncounted))
        if both := {entry[1:] for entry in now - before} & {entry[1:] for entry in before - now}:
            changed = os.path.normpath(os.path.join(path, min(both)))
            return f"{os.fsdecode(changed)} is another kind of file now"
        moves = [
            f"{verb} {some_of([os.fsdecode(entry[1:]) for entry in sorted(moved)])}"
            for verb, moved in (("gained", now - before), ("lost", before - now))
            if moved
        ]
        return (
            f"{'the workspace' if path == b'.' else name + '/'} {' and '.join(moves) or 'changed'}"
        )
    if status is None:
        return f"{name} is gone"
    if kind == kinds.ABSENT:
        return f"{name} appeared"
    if kind == kinds.LINK and disk.link_text(path) is not None:
        return f"{name} points elsewhere"
    if kind == kinds.SOLE:
        return f"{name} has another hard link"
    if kind == kinds.KIND and S_IFMT(status.st_mode) == mode:
        return f"{name} changed"
    is_file = kind in (kinds.FILE, kinds.TRUNCATABLE) and S_ISREG(status.st_mode)
    if not is_file and not (kind == kinds.FOLDER and S_ISDIR(status.st_mode)):
        return f"{name} is another kind of file now"
    if mode is not None and S_IMODE(status.st_mode) != mode:
        return f"{name} changed mode from {mode:o} to {S_IMODE(status.st_mode):o}"
    if kind == kinds.FOLDER:
        return f"{name} {unmet_need(path, value or 0, status, disk) or 'changed'}"
    return f"{name} changed" if kind == kinds.FILE else f"{name} is not writable"
