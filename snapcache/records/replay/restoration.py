"""Plans and checks a record's changes, all of them before the first is made."""

from __future__ import annotations

import os
import time
from stat import S_ISDIR, S_ISREG

from snapcache.records import record as kinds
from snapcache.records.disk import NO_OUTPUT
from snapcache.records.record import (
    DELETE,
    MAKE_FOLDER,
    OVERWRITE,
    WRITES,
    are_safe_changes,
    is_safe_path,
)
from snapcache.records.replay.change_writer import ChangeWriter
from snapcache.records.terms import terms_of
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from snapcache.records.disk import Disk
    from snapcache.records.record import Change, Record
    from snapcache.records.replay.change_writer import Step
    from snapcache_store.blobs import Blobs

    # Makes the steps in a way of its own, and counts the files.
    Placer = Callable[[Iterable[Step], ChangeWriter], int]

# Checked blobs are kept for writing up to this much; the rest are read a second time.
_HELD_BYTES = 64 << 20
_LARGEST_AT_ONCE = 4 << 20
_SECOND_NS = 10**9
_LINKS = (kinds.MAKE_LINK, kinds.HARD_LINK)
_IN_PLACE = (kinds.REWRITE, OVERWRITE, kinds.SET_MODE)


class NotReplayableError(Exception):
    """The disk would not let the changes be made as the command made them. None has been."""


class Restoration:
    """Making one reads and checks every blob, and changes nothing.

    With `is_busy`, running programs may hold the old files open, so one that the run replaced is
    replaced even if its bytes are right. Raises DamagedError or NotReplayableError.
    """

    def __init__(self, record: Record, disk: Disk, blobs: Blobs, is_busy: bool = False) -> None:
        self._is_busy = is_busy
        self._record = record
        self._disk = disk
        self._blobs = blobs
        self._held: dict[bytes, Sequence[bytes]] = {}
        self._made_folders = {
            change.path for change in record.changes if change.action == MAKE_FOLDER
        }
        # Whether each is a folder now, reached through no link.
        self._is_folder: dict[bytes, bool] = {b"": True}
        self._writable: set[bytes] = set()
        self._made_links: set[bytes] = set()
        self._inodes: dict[tuple[int, int], list[bytes]] | None = None
        if not are_safe_changes(record.changes):
            raise DamagedError("a record holds an unsafe path or mode")
        self._steps = list(map(self._plan, record.changes))
        self._strays = self._find_strays()
        self._check_blobs()

    def apply(self, place: Placer | None = None) -> int:
        """Returns the number of files restored. Raises OSError if the disk refuses."""
        for path in self._strays:
            remove_tree(self._disk.absolute(path))
        terms = terms_of(self._record)
        if terms.bytecode:
            self._leave_second_of(terms.bytecode)
        writer = ChangeWriter(self._disk.root, self._pieces, set(terms.sparse))
        return place(self._steps, writer) if place else writer.place(self._with_deletions_last())

    def _leave_second_of(self, caches: Sequence[bytes]) -> None:
        """Python would take a module of the same size, written in the same second, for the old one.

        The wait is no longer than the real run, which has the same flaw if it is quick.
        """
        stale = [
            row.path for row, _, is_right in self._steps if row.action in WRITES and not is_right
        ]
        folders = set(map(os.path.dirname, stale))
        suspects = [*stale, *(path for path in caches if os.path.dirname(path) in folders)]
        second = time.time_ns() // _SECOND_NS
        for status in filter(None, map(self._disk.status, suspects)):
            if status.st_mtime_ns // _SECOND_NS == second:
                # The clock that stamps files lags by a tick.
                time.sleep(max(min(second + 1.01 - time.time(), self._record.seconds), 0))
                return

    def _with_deletions_last(self) -> list[Step]:
        """So that a move on a full disk keeps its source. Only what is in the way goes first."""
        if all(change.action != DELETE for change in self._record.changes):
            return self._steps
        in_the_way = tuple(
            change.path + b"/"
            for change, found, _ in self._steps
            if S_ISDIR(found) and change.action not in (DELETE, MAKE_FOLDER)
        )

        def can_wait(step: Step) -> bool:
            change, _, _ = step
            return change.action == DELETE and not change.path.startswith(in_the_way)

        return sorted(self._steps, key=can_wait)

    def _plan(self, change: Change) -> Step:
        path, action, _, content, size = change
        parent = path.rpartition(b"/")[0]
        is_reachable = self._is_folder.get(parent) or self._is_real_folder(parent)
        if not is_reachable and action != DELETE and parent not in self._made_folders:
            raise NotReplayableError(f"{os.fsdecode(parent)} is not a folder")
        if self._made_links or action in _LINKS:
            self._check_route(change)
        is_write = action in WRITES
        # No file has the size -1, so only what is to be written is hashed.
        there = (
            self._disk.take_output(path, size if is_write else -1) if is_reachable else NO_OUTPUT
        )
        found = there.mode
        is_file = S_ISREG(found)
        in_place = is_file and action in _IN_PLACE
        if is_reachable and not in_place and parent not in self._writable:
            self._check_folder(parent, action, found)
        if not is_file:
            if action == kinds.SET_MODE:
                raise NotReplayableError(f"{os.fsdecode(path)} is not a file")
            return change, found, False
        if in_place and there.links > 1:
            self._check_twins(path)
        may_write = there.is_users and found & 0o200
        if action == OVERWRITE and not (may_write or self._disk.is_writable(path)):
            raise NotReplayableError(f"{os.fsdecode(path)} is not writable")
        may_stay = in_place or (there.links == 1 and there.is_users and not self._is_busy)
        return change, found, may_stay and is_write and there.digest == content

    def _check_folder(self, folder: bytes, action: int, found: int) -> None:
        """Raises unless the folder is writable, or the change has been made already."""
        if S_ISDIR(found) if action == MAKE_FOLDER else action == DELETE and not found:
            return
        if not self._disk.is_writable(folder):
            raise NotReplayableError(f"{os.fsdecode(folder or b'.')} is not writable")
        self._writable.add(folder)

    def _is_real_folder(self, path: bytes) -> bool:
        known = self._is_folder.get(path)
        if known is None:
            status = self._is_real_folder(path.rpartition(b"/")[0]) and self._disk.status(path)
            known = self._is_folder[path] = bool(status and S_ISDIR(status.st_mode))
        return known

    def _check_route(self, change: Change) -> None:
        """No change may lead through a link that an earlier one has made."""
        path, action, _, content, _ = change
        if action == DELETE and self._made_links:
            raise DamagedError("a record's changes are out of order")
        if self._made_links:
            for route in (path, content if action == kinds.HARD_LINK else b""):
                while route:
                    if route in self._made_links:
                        raise DamagedError("a record writes through a link")
                    route = route.rpartition(b"/")[0]
        if action == kinds.HARD_LINK:
            folder = content.rpartition(b"/")[0]
            if folder not in self._made_folders and not self._is_real_folder(folder):
                raise NotReplayableError(f"{os.fsdecode(folder)} is not a folder")
        if action == kinds.MAKE_LINK:
            self._made_links.add(path)

    def _check_twins(self, path: bytes) -> None:
        """A write in place shows through hard links that the recorded run may not have had."""
        if self._inodes is None:
            self._inodes = {}
            for other in {observation.path for observation in self._record.observations}:
                if (found := self._disk.status(other)) and S_ISREG(found.st_mode):
                    self._inodes.setdefault((found.st_dev, found.st_ino), []).append(other)
        status = self._disk.status(path)
        for other in self._inodes.get((status.st_dev, status.st_ino), ()) if status else ():
            if other != path:
                names = f"{os.fsdecode(path)} and {os.fsdecode(other)}"
                raise NotReplayableError(f"{names} are one file")

    def _find_strays(self) -> list[bytes]:
        """What a declared output holds beyond the record's changes."""
        changed = (
            {change.path for change in self._record.changes} if self._record.outputs else set()
        )
        strays = []
        pending = [path for path in self._record.outputs if is_safe_path(path)]
        while pending:
            folder = pending.pop()
            for entry in self._disk.listing(folder) if self._is_real_folder(folder) else ():
                path = folder + b"/" + entry[1:]
                if path not in changed:
                    strays.append(path)
                elif entry[:1] == b"d":
                    pending.append(path)
        return strays

    def _check_blobs(self) -> None:
        sizes = {
            Digest(change.content): change.size
            for change, _, is_right in self._steps
            if change.action in WRITES and not is_right
        }
        small = [digest for digest, size in sizes.items() if size <= _LARGEST_AT_ONCE]
        room = _HELD_BYTES
        for digest, data in zip(small, self._blobs.get_many(small), strict=True):
            if len(data) != sizes.pop(digest):
                raise DamagedError("a record states the wrong size for a file")
            room -= len(data) + 100
            if room > 0:
                self._held[digest] = (data,)
        for digest, size in sizes.items():
            pieces: list[bytes] = []
            if is_held := size < room:
                room, self._held[digest] = room - size, pieces
            for piece in self._blobs.stream(digest):
                pieces += [piece] * is_held
                size -= len(piece)
                if size < 0:
                    raise DamagedError("a record states the wrong size for a file")

    def _pieces(self, digest: bytes) -> Iterable[bytes]:
        held = self._held.get(digest)
        return self._blobs.stream(Digest(digest)) if held is None else held
