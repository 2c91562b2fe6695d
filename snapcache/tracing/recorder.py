"""Notes what each file operation learns and does.

It is told of a call before the kernel runs it, which is the last moment at which the earlier state
can be seen, and spares a second stop. What came of a write is read from the disk after the run.
"""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISLNK, S_ISREG
from time import monotonic_ns

from snapcache.reasons import Reason
from snapcache.tracing.interference import Interference
from snapcache.tracing.listings import read_listing
from snapcache.tracing.paths import Resolver, note_probe
from snapcache.tracing.trace import (
    ALTERED,
    BYTES_USED,
    CLEARED,
    COMPARES_TIMES,
    FOREIGN,
    INSPECTED,
    LISTED_BY_WRITER,
    MADE_EXCLUSIVELY,
    MADE_PRIVATE,
    MAY_CREATE,
    MODE_USED,
    NAME_GIVEN,
    OPENED,
    OVERWRITER,
    PLACES_FILES,
    REMOVER,
    RENAMED_OVER,
    SEEN,
    STRICT,
    TRUNCATED,
    UNLINKED,
    UNLISTED,
    WRITTEN,
    Contact,
    Listing,
    Touch,
    Trace,
)
from snapcache.tracing.tracee import Program
from snapcache_store.digest import UNREADABLE, digest_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.tracee import ExitHook

# A file counts as at least this large against `spare_hashing`.
_LEAST_HASHED = 64 << 10
_READ = SEEN | INSPECTED | BYTES_USED


class Recorder:
    def __init__(self, workspace: bytes) -> None:
        self.trace = Trace()
        self._workspace = workspace
        self.resolver = Resolver(self.trace.touches, workspace)
        self.interference = Interference(workspace)
        # Each touch in the order of the first writes, with when we learned of it.
        self.writes: list[tuple[int, Touch]] = []
        # Bytes that may be hashed of files that are replaced unread. A subtask can't know whether
        # its command has looked at them.
        self.spare_hashing = 0

    def doubt(self, reason: Reason, detail: str) -> None:
        self.trace.doubts.setdefault(reason.name, detail)

    def contact(
        self, others: tuple[int | bytes, ...], reason: Reason, detail: str, connections: int = 0
    ) -> None:
        self.trace.add_contact(others, Contact(reason.name, detail, connections))

    def note_roles(self, roles: int) -> None:
        """Those of the whole run. On a touch, they pass through a subtask's replay too."""
        self.resolver.touch(self._workspace).roles |= roles

    def forget_folders(self) -> None:
        """A folder or a link has moved, so a path may lead elsewhere."""
        self.resolver.forget_folders()
        self.interference.forget_folders()

    def probe(self, touch: Touch, program: Program, learned: int = SEEN) -> None:
        touch.roles |= program.roles
        if touch.flags & WRITTEN:
            if learned & INSPECTED:
                touch.flags |= MODE_USED
            return
        touch.flags |= learned
        if not touch.flags & STRICT:
            note_probe(touch, program)
            if not touch.mode and touch.claimants == (program,) and program.roles & REMOVER:
                touch.flags |= 0 if touch.flags & STRICT else CLEARED

    def inspect(self, touch: Touch, program: Program) -> None:
        self.probe(touch, program, SEEN | INSPECTED)
        if program.roles & COMPARES_TIMES and touch.mode and not touch.flags & WRITTEN:
            program.inspected.add(touch.path)

    def read(self, touch: Touch, program: Program) -> None:
        touch.roles |= program.roles
        if touch.flags & WRITTEN:
            touch.flags |= OPENED | MODE_USED
        else:
            touch.flags |= _READ | OPENED | (0 if touch.flags & CLEARED else STRICT)
        if program.roles & COMPARES_TIMES:
            # It can fstat what it has opened, and that is not seen.
            program.opened.add(touch.path)

    def list(self, folder: Touch, program: Program) -> None:
        self.probe(folder, program)
        if folder.flags & CLEARED or program in folder.listers:
            return
        folder.listed_ns = folder.listed_ns or monotonic_ns()
        roles, entries = folder.listing or (0, read_listing(folder.path))
        folder.listing = Listing(roles | program.roles, entries)
        # One lister that is no overwriter decides, so more need not be kept.
        if not folder.listers or folder.listers[-1].roles & (OVERWRITER | REMOVER):
            folder.listers += (program,)

    def create(self, touch: Touch, program: Program, mode: int = 0o777) -> bool:
        """A call that fails if the path exists. Returns whether it may succeed."""
        is_absent = not self.resolver.mode_now(touch)
        self.probe(touch, program)
        if is_absent:
            self._write(
                touch, program, first=MADE_EXCLUSIVELY | (0 if mode & 0o77 else MADE_PRIVATE)
            )
            touch.flags |= NAME_GIVEN if program.roles & PLACES_FILES else 0
        return is_absent

    def if_created(self, touch: Touch, program: Program) -> ExitHook:
        """A call that lacks a folder may yet succeed, if another thread is just making it."""

        def on_exit(result: int) -> None:
            if result >= 0:
                self._write(touch, program)
                touch.flags &= ~FOREIGN
                self.interference.expect(touch.path)

        return on_exit

    def truncate(self, touch: Touch, program: Program, creation_mode: int | None) -> None:
        if not touch.flags & WRITTEN:
            touch.creation_mode = creation_mode or 0
        first = TRUNCATED if creation_mode is None else TRUNCATED | MAY_CREATE
        self._write(touch, program, first=first)
        self._alter(touch)

    def modify(self, touch: Touch, program: Program, effect: int = 0) -> None:
        """A change that keeps part of the earlier state, and so reads it."""
        if not touch.flags & WRITTEN:
            touch.flags |= _READ | (0 if touch.flags & CLEARED else STRICT)
        self._write(touch, program)
        self._alter(touch)
        touch.flags |= effect

    def write_over(self, touch: Touch, program: Program) -> None:
        """It may write only a part. An overwriter writes all, and then sets the length."""
        self.probe(touch, program, _READ)
        self._write(touch, program)
        self._alter(touch)

    def link_from(self, touch: Touch, program: Program) -> None:
        """The file gets another name, through which it may be changed."""
        self.read(touch, program)
        self._write(touch, program)
        self.trace.relinked.add(touch.stamp.inode)

    def remove(self, touch: Touch, program: Program) -> None:
        mode = self.resolver.mode_now(touch)
        self.probe(touch, program)
        if not mode:
            return
        if S_ISDIR(mode):
            self.list(touch, program)
        if self._is_held(touch, program):
            return
        self.interference.expect(touch.path)
        self._unlink(touch, program, mode)
        if program.roles & REMOVER:
            touch.flags |= CLEARED

    def move(self, source: Touch, target: Touch, program: Program) -> None:
        """Reads all of the source, and puts it in the target's place."""
        mode, target_mode = self.resolver.mode_now(source), self.resolver.mode_now(target)
        if S_ISDIR(mode) or S_ISDIR(target_mode):
            self.probe(target, program)
            if S_ISDIR(target_mode):
                self.list(target, program)
        if self._is_held(source, program) or self._is_held(target, program):
            self.inspect(source, program)
            self.inspect(target, program)
            return
        self.interference.expect_move(source.path, target.path)
        self._unlink(target, program, target_mode, first=RENAMED_OVER)
        self._carry(source, target, program, mode, into_folder=S_ISDIR(target_mode))

    def _is_held(self, touch: Touch, program: Program) -> bool:
        """Whether its folder forbids a change of the name, so that the file stays to be used."""
        folder = touch.path.rpartition(b"/")[0] or b"/"
        if os.access(folder, os.W_OK) or not os.access(folder, os.F_OK):
            return False
        self.inspect(self.resolver.touch(folder), program)
        return True

    def _carry(
        self, source: Touch, target: Touch, program: Program, mode: int, *, into_folder: bool
    ) -> None:
        self.read(source, program)
        if S_ISDIR(mode):
            self.list(source, program)
            for name in os.listdir(source.path):
                child = self.resolver.touch(source.path + b"/" + name)
                arrival = self.resolver.touch(target.path + b"/" + name, absent=not into_folder)
                self.probe(arrival, program)
                self._unlink(arrival, program, 0)
                inner = into_folder and S_ISDIR(self.resolver.mode_now(arrival))
                self._carry(
                    child, arrival, program, self.resolver.mode_now(child), into_folder=inner
                )
        self._alter(source)
        self._unlink(source, program, mode)

    def _unlink(self, touch: Touch, program: Program, mode: int, first: int = 0) -> None:
        if S_ISREG(touch.mode) and touch.flags & WRITTEN:
            self._alter(touch)  # if it was only given another name, this completes a move
        self._write(touch, program, first)
        touch.flags |= UNLINKED
        if S_ISDIR(mode) or S_ISLNK(mode):
            self.forget_folders()
        elif touch.stamp.links > 1:
            self.trace.relinked.add(touch.stamp.inode)

    def _alter(self, touch: Touch) -> None:
        if not touch.flags & UNLINKED:
            touch.flags |= ALTERED

    def _write(self, touch: Touch, program: Program, first: int = 0) -> None:
        touch.roles |= program.roles
        touch.last_written_ns = now = monotonic_ns()
        if touch.flags & WRITTEN:
            # What another program makes of an output is not what its overwriter would find.
            if program not in touch.claimants and not touch.flags & CLEARED:
                touch.flags |= STRICT
            return
        touch.written_ns = now
        self.writes.append((now, touch))
        if S_ISREG(touch.mode) and (touch.flags & INSPECTED or self._can_spare(touch)):
            self._hash_now(touch)
        for claimant in touch.claimants:
            if not claimant.started(program) and not touch.flags & CLEARED:
                touch.flags |= STRICT
        touch.claimants += (program,)
        touch.flags |= WRITTEN | first | self.place_in_listing(touch, program)

    def _can_spare(self, touch: Touch) -> bool:
        self.spare_hashing -= max(touch.stamp.size, _LEAST_HASHED)
        return self.spare_hashing > 0

    def place_in_listing(self, touch: Touch, writer: Program) -> int:
        folder = self.trace.touches.get(touch.path.rpartition(b"/")[0])
        if folder is None or not folder.listers:
            return UNLISTED
        for lister in folder.listers:
            is_cleared = lister.roles & REMOVER and (lister is writer or folder.flags & CLEARED)
            # vite has esbuild list for it.
            is_kin = lister.started(writer) or (
                writer.roles & OVERWRITER and writer.started(lister)
            )
            if not is_cleared and not (lister.roles & OVERWRITER and is_kin):
                return 0
        return LISTED_BY_WRITER

    def _hash_now(self, touch: Touch) -> None:
        try:
            touch.content = digest_file(touch.path)
        except OSError:
            touch.content = UNREADABLE
        try:
            is_unchanged = self.trace.is_unchanged(touch, os.lstat(touch.path))
        except OSError:
            is_unchanged = False
        if not is_unchanged:
            touch.flags |= FOREIGN
