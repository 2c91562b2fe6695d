"""A hit: applies a matching record's changes, and replays its log."""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError
from snapcache.records.disk import Disk
from snapcache.records.log import read_log, with_path_replaced
from snapcache.records.lookup import Match, Miss, all_failures, is_from_elsewhere
from snapcache.records.outcome import HIT, Outcome
from snapcache.records.replay.restoration import NotReplayableError, Restoration
from snapcache.records.storage import drop_record
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.process.job import Listener
    from snapcache.records.replay.restoration import Placer
    from snapcache.records.task import Task
    from snapcache_store.store import Store

_SIGPIPE = 13


def replay(
    task: Task, match: Match, store: Store, disk: Disk, emit: Listener, place: Placer | None = None
) -> Outcome | Miss:
    """After a Miss the workspace is fit for the real command. Raises StoreError likewise."""
    record, miss = match.record, Miss()
    try:
        frames = read_log(store.blobs, record)
        restoration = None if task.options.ephemeral else Restoration(record, disk, store.blobs)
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

    if is_from_elsewhere(record, task.workspace):
        frames = with_path_replaced(frames, record.workspace, task.workspace)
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


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    return str(error)
