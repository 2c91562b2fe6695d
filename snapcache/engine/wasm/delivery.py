"""Writes a guest's outputs in one transaction, after a run as on a hit."""

from __future__ import annotations

import os
from stat import S_IMODE, S_ISLNK, S_ISREG

from snapcache.engine.wasm.staging import Staging
from snapcache.records.record import DELETE, HARD_LINK, MAKE_FOLDER, MAKE_LINK, OVERWRITE
from snapcache.records.replay.change_writer import ChangeWriter
from snapcache.writing.entries import Spellings, is_folder, status_of
from snapcache.writing.errors import UNTIDY, ChangedMeanwhileError, WriteError
from snapcache.writing.schedule import NOW
from snapcache.writing.transaction import Transaction
from snapcache_store.digest import digest_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from snapcache.engine.events import Events
    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.record import Change
    from snapcache.records.replay.change_writer import Step


class Delivery:
    """Stands in for a ChangeWriter. No file that has changed since `since_ns` is overwritten.

    A guest is pure, so after any failure the remedy is to run it again.
    """

    def __init__(
        self,
        task: WasmTask,
        events: Events,
        mtimes: Mapping[bytes, int],
        since_ns: int | None = None,
    ) -> None:
        self._task = task
        self._root = task.root.rstrip(b"/") + b"/"
        self._events = events
        self._mtimes = mtimes
        self._since_ns = since_ns

    def place(self, steps: Iterable[Step], writer: ChangeWriter) -> int:
        """Returns the number of files. `writer` makes what is staged."""
        steps, task = list(steps), self._task
        try:
            if steps:
                with Transaction(task.places, task.root, self._events.warn) as transaction:
                    staging = Staging(self._root, writer, self._mtimes)
                    self._plan(steps, staging, transaction)
                    transaction.commit(staging.complete)
        except WriteError as error:
            remedy = "the next run tidies up" if error.extent == UNTIDY else "run it again"
            raise error.advising("the outputs", remedy) from error
        return sum(change.action not in (DELETE, MAKE_FOLDER) for change, _, _ in steps)

    def _plan(self, steps: list[Step], staging: Staging, transaction: Transaction) -> None:
        going = {change.path for change, _, _ in steps if change.action != MAKE_FOLDER}
        by_path = {change.path: change for change, _, _ in steps}
        self._check_spellings(steps)
        # For each path within a new folder: all that the topmost such folder will hold.
        parcels: dict[bytes, list[Change]] = {}
        for change, mode, is_right in steps:
            path, folder = change.path, os.path.dirname(change.path)
            if change.action == DELETE and not mode:
                continue
            if folder in parcels:
                parcels[path] = parcels[folder]
                parcels[path].append(change)
                continue
            found = status_of(self._root + path)
            if change.action == MAKE_FOLDER and found and is_folder(found):
                if path in self._mtimes:
                    transaction.adjust(path, found, mtime_ns=self._mtimes[path])
                continue
            if found:
                made = by_path.get(change.content, change) if change.action == HARD_LINK else change
                self._check_unchanged(made._replace(path=path), found, going)
                transaction.expect(path, found)
            if change.action == DELETE:
                if found and folder not in going:
                    transaction.remove(path, found)
            elif found and is_right:
                new_mode = None if change.action == OVERWRITE else change.mode
                transaction.adjust(path, found, mode=new_mode, mtime_ns=self._mtimes.get(path, NOW))
            elif found and S_ISREG(found.st_mode) and change.action == OVERWRITE:
                kept = change._replace(mode=S_IMODE(found.st_mode))
                # An overwriting that keeps size and time would look as if it needed no undoing.
                write = transaction.put if path in self._mtimes else transaction.overwrite
                write(path, found, staging.maker([kept], self._root + path))
            else:
                parcels[path] = [change]
                transaction.put(path, found, staging.maker(parcels[path]))

    def _check_spellings(self, steps: list[Step]) -> None:
        """Where names ignore case, an output may lie in what is deleted under another spelling."""
        if any(change.action == DELETE for change, _, _ in steps):
            spellings = Spellings()
            for path in (change.path for change, _, _ in steps):
                while path not in (b"", b"."):
                    if status_of(self._root + path) and not spellings.status_of(self._root + path):
                        raise WriteError(
                            f"{os.fsdecode(path)} differs from another name only in case"
                        )
                    path = os.path.dirname(path)

    def _check_unchanged(self, change: Change, found: os.stat_result, going: set[bytes]) -> None:
        target = self._root + change.path
        if is_folder(found):
            is_safe = all(change.path + b"/" + name in going for name in os.listdir(target))
        elif self._since_ns is None or found.st_ctime_ns < self._since_ns:
            is_safe = True
        elif S_ISLNK(found.st_mode):
            is_safe = change.action == MAKE_LINK and os.readlink(target) == change.content
        else:
            # Another run of the same task may have been quicker.
            is_safe = S_ISREG(found.st_mode) and digest_file(target) == change.content
        if not is_safe:
            raise ChangedMeanwhileError(target)
