"""Writes a guest's outputs in one transaction, after a run as on a hit."""

from __future__ import annotations

import os
from stat import S_IMODE, S_ISLNK, S_ISREG

from snapcache.records.record import DELETE, MAKE_FOLDER, MAKE_LINK, OVERWRITE
from snapcache.records.replay.change_writer import ChangeWriter
from snapcache.writing.attributes import read_attributes, write_attributes
from snapcache.writing.entries import Spellings, is_folder, status_of
from snapcache.writing.errors import UNTIDY, ChangedMeanwhileError, WriteError
from snapcache.writing.schedule import NOW
from snapcache.writing.transaction import Transaction
from snapcache_store.digest import digest_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from snapcache.engine.events import Events
    from snapcache.engine.wasm.task import WasmTask
    from snapcache.records.record import Change
    from snapcache.records.replay.change_writer import Step


class Delivery:
    """Stands in for a ChangeWriter. No file that has changed since `since_ns` is overwritten.

    A guest is pure, so after any failure the remedy is to run it again.
    """

    def __init__(self, task: WasmTask, events: Events, since_ns: int | None = None) -> None:
        self._task = task
        self._root = task.root.rstrip(b"/") + b"/"
        self._events = events
        self._since_ns = since_ns

    def place(self, steps: Iterable[Step], writer: ChangeWriter) -> int:
        """Returns the number of files. `writer` makes what is staged."""
        steps, task = list(steps), self._task
        try:
            if steps:
                with Transaction(task.places, task.root, self._events.warn) as transaction:
                    self._plan(steps, writer, transaction)
                    transaction.commit()
        except WriteError as error:
            remedy = "the next run tidies up" if error.extent == UNTIDY else "run it again"
            raise error.advising("the outputs", remedy) from error
        return sum(change.action not in (DELETE, MAKE_FOLDER) for change, _, _ in steps)

    def _plan(self, steps: list[Step], writer: ChangeWriter, transaction: Transaction) -> None:
        going = {change.path for change, _, _ in steps if change.action != MAKE_FOLDER}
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
            if change.action == MAKE_FOLDER and is_folder(found):
                continue
            if found:
                self._check_unchanged(change, found, going)
                transaction.expect(path, found)
            if change.action == DELETE:
                if found and folder not in going:
                    transaction.remove(path, found)
            elif found and is_right:
                new_mode = None if change.action == OVERWRITE else change.mode
                transaction.adjust(path, found, mode=new_mode, mtime_ns=NOW)
            elif found and S_ISREG(found.st_mode) and change.action == OVERWRITE:
                kept = change._replace(mode=S_IMODE(found.st_mode))
                transaction.overwrite(path, found, _maker(writer, [kept], self._root + path))
            else:
                parcels[path] = [change]
                transaction.put(path, found, _maker(writer, parcels[path]))

    def _check_spellings(self, steps: list[Step]) -> None:
        """Where names ignore case, an output may lie in what is deleted under another spelling."""
        if any(change.action == DELETE for change, _, _ in steps):
            spellings = Spellings()
            for path in (change.path for change, _, _ in steps):
                while path:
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


def _maker(
    writer: ChangeWriter, changes: list[Change], original: bytes = b""
) -> Callable[[bytes], None]:
    """The first change is the top of the others. It gets the attributes of `original`."""

    def make(top: bytes) -> None:
        start = len(changes[0].path)
        writer.place((one._replace(path=top + one.path[start:]), 0, False) for one in changes)
        if original:
            write_attributes(top, read_attributes(original))

    return make
