"""What a guest wrote, as a record's changes, and its way to the disk when there was no hit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from snapcache.engine.wasm.changes import fit_changes
from snapcache.engine.wasm.delivery import Delivery
from snapcache.engine.wasm.mtimes import LATEST_NS
from snapcache.engine.wasm.task import WasmTask
from snapcache.errors import SnapcacheError, cause_of
from snapcache.paths import record_path
from snapcache.reasons import Reason, UncacheableError
from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.record import Change, Record, is_safe_change, is_safe_path
from snapcache.records.replay.restoration import NotReplayableError, Restoration
from snapcache.wasm import grants
from snapcache_store.blobs import Blobs
from snapcache_store.digest import digest_bytes
from snapcache_store.stat_cache import StatCache

# As a program asks for them. Each replay takes its own umask away.
_NEW_FILE_MODE, _NEW_FOLDER_MODE = 0o666, 0o777


class Outputs:
    """It stands in for the store's blobs, so that outputs reach the disk without a cache."""

    def __init__(self, task: WasmTask, made: Mapping[bytes, Sequence[grants.Change]]) -> None:
        self._task = task
        self.contents: dict[bytes, bytes | bytearray] = {}
        self.mtimes: dict[bytes, int] = {}
        changes: dict[bytes, Change] = {}
        for folder, guest in task.outputs:
            for change in made[guest]:
                path = self._path(folder, change.path)
                changes[path] = self._convert(folder, change)  # A later change replaces a removal.
                if change.mtime_ns is not None:
                    self.mtimes[path] = min(change.mtime_ns, LATEST_NS)
            while folder != task.root:
                path = record_path(folder, task.root)
                changes[path] = Change(path, kinds.MAKE_FOLDER, _NEW_FOLDER_MODE)
                folder = os.path.dirname(folder)
        deletions = [change for change in changes.values() if change.action == kinds.DELETE]
        self.changes = sorted(deletions, reverse=True) + sorted(
            (change for change in changes.values() if change.action != kinds.DELETE),
            key=lambda change: (change.action != kinds.MAKE_FOLDER, change.path),
        )

    def storable_changes(self) -> list[Change]:
        """Raises UncacheableError, so that no record is stored which others would refuse."""
        for change in self.changes:
            if not is_safe_change(change):
                raise UncacheableError(Reason.WROTE_GIT, os.fsdecode(change.path))
        return self.changes

    def write(self, delivery: Delivery) -> None:
        disk = _UnhashedDisk(self._task.root, cast(StatCache, None))
        try:
            record = Record(changes=fit_changes(self._task, self.changes, self.mtimes, disk))
            Restoration(record, disk, cast(Blobs, self)).apply(delivery.place)
        except NotReplayableError as error:
            raise SnapcacheError(f"no output was written: {error}") from None
        except OSError as error:
            raise SnapcacheError(
                f"no output was written ({cause_of(error)}); mend that, and run again"
            ) from error

    def get_many(self, digests: Iterable[bytes]) -> Iterator[bytes | bytearray]:
        return (self.contents[digest] for digest in digests)

    def stream(self, digest: bytes) -> Iterator[bytes | bytearray]:
        return self.get_many([digest])

    def _path(self, folder: bytes, path: bytes) -> bytes:
        return record_path(os.path.join(folder, path) if path else folder, self._task.root)

    def _convert(self, folder: bytes, change: grants.Change) -> Change:
        path = self._path(folder, change.path)
        if change.kind == grants.REMOVED:
            return Change(path, kinds.DELETE)
        if change.kind == grants.FOLDER:
            return Change(path, kinds.MAKE_FOLDER, _NEW_FOLDER_MODE)
        if change.kind == grants.LINK:
            return Change(path, kinds.MAKE_LINK, 0, bytes(change.content))
        if change.linked_to is not None:
            other = self._path(folder, change.linked_to)
            if is_safe_path(other):  # What is in .git is copied instead.
                return Change(path, kinds.HARD_LINK, 0, other)
        digest = digest_bytes(memoryview(change.content))
        self.contents[digest] = change.content
        if change.mode is None:
            return Change(path, kinds.OVERWRITE, _NEW_FILE_MODE, digest, len(change.content))
        return Change(path, kinds.WRITE, change.mode, digest, len(change.content))


class _UnhashedDisk(Disk):
    """Needs no store. A large file never counts as right already, so it is written."""

    def digest(self, path: bytes, status: os.stat_result) -> None:
        return None
