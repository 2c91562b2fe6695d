"""Changes a folder wholly or not at all.

1. Stage all new content beside its place. Only this needs room.
2. Check that nothing which was decided upon has changed.
3. Rename the new content in, and what it displaces aside.
4. Commit, and only then delete what was displaced.

A failure before the commit is undone at once. After a kill, the next transaction on that folder
undoes the write, or finishes one that was committed. Only moved files are synced: a power cut
can cost what it would cost the plain command, and may leave spare names behind.
"""

from __future__ import annotations

import os
import time
from stat import S_IMODE, S_ISDIR

from snapcache.errors import cause_of
from snapcache.paths import some_paths
from snapcache.writing.entries import Spellings, status_of, sync_files
from snapcache.writing.errors import (
    PARTLY_WRITTEN,
    UNTIDY,
    ChangedMeanwhileError,
    WriteError,
)
from snapcache.writing.held_signals import HeldSignals
from snapcache.writing.journal import Journal, has_journal, journal_path
from snapcache.writing.schedule import COMMITTED, Schedule
from snapcache.writing.steps import Overwriting, Placement, Removal, likeness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from snapcache.places import Places

    # Makes a file, a link or a whole folder under the free name that it is given.
    Maker = Callable[[bytes], object]
    Warn = Callable[[str], None]

SPARE_PREFIX = b".snapcache-"


class Transaction:
    """Enter it before looking at the folder, say what is to change, and `commit`.

    Paths are relative, and their folders exist. Each `found` is what the caller saw at the path.
    Every OSError within the block comes out as a WriteError.
    """

    def __init__(self, places: Places, folder: bytes, warn: Warn) -> None:
        self._places = places
        self._folder = folder
        self._root = folder.rstrip(b"/") + b"/"
        self._warn = warn
        self._signals = HeldSignals()
        self._token = os.urandom(4).hex().encode()
        self._schedule = Schedule()
        self._makers: dict[Removal, Maker] = {}
        self._expected: dict[bytes, os.stat_result | None] = {}
        self._moved: list[bytes] = []
        self._writable: dict[bytes, bool] = {}
        # Whether the journal describes something on the disk.
        self._is_under_way = False
        self._begun = 0
        self._current = b""

    def __enter__(self) -> Transaction:
        self._signals.__enter__()
        try:
            self._recover()
        except BaseException:
            self._signals.__exit__()
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if not self._is_under_way:
                self._journal.remove()
        except OSError:
            pass  # the next write finds nothing to do in it
        finally:
            self._journal.close()
            self._signals.__exit__()
        if isinstance(error, OSError):
            raise WriteError(cause_of(error, self._current)) from error

    def put(self, path: bytes, found: os.stat_result | None, make: Maker) -> None:
        """Whatever is there goes, also a whole folder."""
        self._makers[self._add(Placement, path, found)] = make

    def overwrite(self, path: bytes, found: os.stat_result, make: Maker) -> None:
        """A file keeps its inode, and takes the content, mode and mtime of the one that is made."""
        self._makers[self._add(Overwriting, path, found)] = make

    def remove(self, path: bytes, found: os.stat_result) -> None:
        """A folder goes with all that it holds."""
        self._add(Removal, path, found)

    def adjust(
        self,
        path: bytes,
        found: os.stat_result,
        *,
        mode: int | None = None,
        mtime_ns: int | None = None,
        attributes: Mapping[str, bytes] = {},
    ) -> None:
        """For a file or folder that stays."""
        target = os.path.normpath(self._root + path)
        self._schedule.adjustments[target] = likeness(found), mode, mtime_ns, dict(attributes)

    def expect(self, path: bytes, found: os.stat_result | None) -> None:
        """If this has changed when the staging ends, `commit` raises ChangedMeanwhileError."""
        self._expected[self._root + path] = found

    def note_moved(self, staged: bytes) -> None:
        """This staged file is the only heir of one that goes, so it must survive a power cut."""
        self._moved.append(staged)

    def check_signals(self) -> None:
        """For a maker that takes long."""
        self._signals.check()

    def commit(self, complete: Callable[[], None] = lambda: None) -> list[bytes]:
        """`complete` does what the makers have put off.

        Returns the paths for which `adjust` could not set an extended attribute.
        """
        schedule = self._schedule
        if not schedule.steps and not schedule.adjustments:
            return []
        self._order_steps()
        self._journal.append(schedule.planned())
        self._is_under_way = True
        try:
            self._stage(complete)
            self._check_expected()
            self._perform()
            self._journal.append(COMMITTED)
        except BaseException as error:
            self._undo(error)
            raise
        try:
            _twice(schedule.finish)
        except OSError as error:
            raise WriteError(cause_of(error), UNTIDY) from error
        self._is_under_way = False
        return [path[len(self._root) :] or b"." for path in schedule.stripped]

    def _add(self, kind: type[Removal], path: bytes, found: os.stat_result | None) -> Removal:
        target, schedule = self._root + path, self._schedule
        folder = os.path.dirname(target)
        if not self._can_write(folder) and kind is Overwriting:
            folder = os.path.dirname(self._journal.path)
        name = b"%s%s-%d" % (SPARE_PREFIX, self._token, len(schedule.steps))
        schedule.steps.append(kind(target, os.path.join(folder, name), likeness(found)))
        if found is None or not S_ISDIR(found.st_mode):
            self._expected[target] = found
        return schedule.steps[-1]

    def _can_write(self, folder: bytes) -> bool:
        if folder not in self._writable:
            self._writable[folder] = os.access(folder, os.W_OK | os.X_OK)
            if not self._writable[folder]:
                status = os.stat(folder)
                if status.st_uid == os.geteuid() and status.st_mode & 0o300 != 0o300:
                    self._schedule.opened[folder] = S_IMODE(status.st_mode)
                    self._writable[folder] = True
        return self._writable[folder]

    def _order_steps(self) -> None:
        """What is moved arrives before it leaves, unless only the case of its name changes."""
        steps, spellings = self._schedule.steps, Spellings()
        folders = {os.path.dirname(step.target) for step in steps if type(step) is Removal}
        respelled = {
            step.target
            for step in steps
            if step.before is None and os.path.dirname(step.target) in folders
            if status_of(step.target) and not spellings.status_of(step.target)
        }
        for target in respelled:
            del self._expected[target]
        steps.sort(key=lambda step: (step.target in respelled, type(step) is Removal))

    def _stage(self, complete: Callable[[], None]) -> None:
        self._schedule.open_folders()
        for step, make in self._makers.items():
            self._signals.check()
            self._current = step.target
            make(step.new)
        self._current = b""
        complete()
        for step in self._makers:
            self._current = step.target
            step.prepare()
        self._current = b""
        sync_files(self._moved)
        self._signals.check()
        self._schedule.staged_ns = time.time_ns()
        self._journal.append(self._schedule.staged())

    def _check_expected(self) -> None:
        """All at once, before our own renames move the ctimes of hard links."""
        for target, expected in self._expected.items():
            found = status_of(target)
            if likeness(found) != likeness(expected) or _is_other_file(found, expected):
                raise ChangedMeanwhileError(target)

    def _perform(self) -> None:
        overwritten = set()
        for step in self._schedule.steps:
            self._current, found = step.target, status_of(step.target)
            if found and step.before is None:
                # The kernel may still remember a name that differs only in case.
                found = Spellings().status_of(step.target)
            is_ours = found and (S_ISDIR(found.st_mode) or found.st_ino in overwritten)
            if likeness(found) != step.before and not (is_ours and step.before):
                raise ChangedMeanwhileError(step.target)
            if found and type(step) is Overwriting:
                overwritten.add(found.st_ino)
            self._begun += 1
            step.perform()
        self._current = b""

    def _undo(self, cause: BaseException) -> None:
        try:
            self._tell_of(_twice(lambda: self._schedule.undo(self._begun)))
        except OSError as error:
            first = cause if isinstance(cause, OSError) else error
            raise WriteError(cause_of(first, self._current), PARTLY_WRITTEN) from error
        self._is_under_way = False

    def _recover(self) -> None:
        journal = None
        try:
            path = journal_path(self._places, self._folder)
            self._journal = journal = Journal(path, self._signals.check)
            if entries := journal.entries():
                self._settle(Schedule.from_journal(entries))
            journal.clear()
        except OSError as error:
            if journal:
                journal.close()
            cause = f"an earlier one was cut short, and can't be undone: {cause_of(error)}"
            raise WriteError(cause, PARTLY_WRITTEN) from error

    def _settle(self, schedule: Schedule) -> None:
        schedule.open_folders()
        if schedule.is_committed:
            try:
                _twice(schedule.finish)
            except OSError as error:
                self._warn(f"an earlier write can't be tidied up ({cause_of(error)})")
            return
        self._tell_of(schedule.undo())
        if schedule.staged_ns:
            place = os.fsdecode(self._folder)
            self._warn(f"an earlier write to {place} was cut short, and has been undone")

    def _tell_of(self, kept: list[bytes] | None) -> None:
        if kept:
            self._warn(
                "files were changed after a write that was cut short; what they held before it "
                f"is in {some_paths(kept)}"
            )


def _is_other_file(found: os.stat_result | None, expected: os.stat_result | None) -> bool:
    if found is None or expected is None:
        return False
    # The staging moves a ctime too, when it links to a file or makes one readable for a moment.
    if found.st_nlink > expected.st_nlink or not found.st_mode & 0o400:
        return False
    return found.st_ctime_ns != expected.st_ctime_ns


def _twice(work: Callable[[], list[bytes] | None]) -> list[bytes] | None:
    """Clearing up can be repeated, and its first part may have freed the room for the rest."""
    try:
        return work()
    except OSError:
        return work()


def settle_cut_write(places: Places, folder: bytes, warn: Warn) -> None:
    """Call before a command whose results will be written, so that it sees no half of a write."""
    if has_journal(places, folder):
        with Transaction(places, folder, warn):
            pass
