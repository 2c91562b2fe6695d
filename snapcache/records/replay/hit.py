"""A hit: applies a matching record's changes, and replays its log."""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError, cause_of
from snapcache.records.disk import Disk
from snapcache.records.log import read_log, with_roots_moved
from snapcache.records.lookup import Match, Miss, all_failures, is_from_elsewhere
from snapcache.records.outcome import HIT, Outcome
from snapcache.records.record import WRITES
from snapcache.records.replay.restoration import NotReplayableError, Restoration
from snapcache.records.storage import drop_record
from snapcache.records.terms import roots_in, terms_of
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.process.job import Listener
    from snapcache.records.record import Record
    from snapcache.records.replay.restoration import Placer
    from snapcache.records.roots import Roots
    from snapcache.records.task import Task
    from snapcache_store.store import Store

_SIGPIPE = 13


def replay(
    task: Task,
    match: Match,
    store: Store,
    disk: Disk,
    emit: Listener,
    place: Placer | None = None,
    *,
    is_busy: bool = False,
) -> Outcome | Miss:
    """After a Miss the workspace is fit for the real command. Raises StoreError likewise."""
    record, miss = match.record, Miss()
    is_moved = is_from_elsewhere(record, task.roots)
    try:
        frames = read_log(store.blobs, record)
        here = _with_depfiles_moved(record, task.roots, store) if is_moved else record
        restoration = (
            None if task.options.ephemeral else Restoration(here, disk, store.blobs, is_busy)
        )
    except NotReplayableError as error:
        miss.obstacle = str(error)
        return miss
    except DamagedDatabaseError:
        raise
    except DamagedError as error:
        miss.damage = str(error)
        drop_record(store, match.name)
        return miss

    outcome = Outcome(HIT, task.options.backend)
    outcome.record_name, outcome.command_seconds = match.name, record.seconds
    try:
        outcome.files_restored = restoration.apply(place) if restoration else 0
    except (OSError, StoreError) as error:
        miss.obstacle = _describe(error)
        # The command may run only if nothing that it would see has been changed.
        if next(all_failures(record, disk, task.environment, strict=False), None) is None:
            return miss
        raise SnapcacheError(
            f"a replay stopped halfway ({miss.obstacle}); mend that, and run it again"
        ) from error

    if is_moved:
        frames = with_roots_moved(frames, roots_in(record), task.roots)
    try:
        for descriptor, offset in record.offsets:
            os.lseek(descriptor, offset, os.SEEK_SET)
        for stream, data in frames:
            if data:
                emit(stream, data)
    except BrokenPipeError:
        outcome.status = -_SIGPIPE
    except (OSError, StoreError) as error:
        raise SnapcacheError(f"the log can't be replayed ({_describe(error)})") from error
    return outcome


def _with_depfiles_moved(record: Record, roots: Roots, store: Store) -> Record:
    if not (depfiles := terms_of(record).depfiles):
        return record
    from snapcache.records.depfiles import moved_depfile

    here, changes = record.copy(), list(record.changes)
    with store.blobs.writer() as writer:
        for index, change in enumerate(changes):
            if change.path in depfiles and change.action in WRITES:
                text = b"".join(store.blobs.stream(Digest(change.content)))
                if (moved := moved_depfile(text, roots_in(record), roots) or text) != text:
                    changes[index] = change._replace(content=writer.add(moved), size=len(moved))
    here.changes = changes
    return here


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return cause_of(error)
    return str(error)
