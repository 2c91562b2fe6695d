"""Resolves paths as the kernel does, and notes each link and folder on the way."""

from __future__ import annotations

import errno
import os
from stat import S_IFDIR, S_ISDIR, S_ISLNK
from time import monotonic_ns

from snapcache.host.clock import file_clock, file_clock_after
from snapcache.tracing.trace import (
    CLEARED,
    CLIMBED,
    FOREIGN,
    INSPECTED,
    OVERWRITER,
    REMOVER,
    SEEN,
    STRICT,
    WRITTEN,
    Touch,
    stamp_of,
)
from snapcache.tracing.tracee import Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.tracing.tracee import Tracee

_MAX_LINKS = 40
_KERNEL_FOLDERS = (b"/proc/", b"/sys/", b"/dev/")
_NOT_NAMES = frozenset((b"", b".", b".."))


def is_kernel_path(path: bytes) -> bool:
    """/proc, /sys and /dev are no inputs. /dev/shm holds ordinary files."""
    return (path + b"/").startswith(_KERNEL_FOLDERS) and not path.startswith(b"/dev/shm/")


def note_probe(touch: Touch, program: Program) -> None:
    """The program has looked at a path that is still in its earlier state."""
    if program.roles & (OVERWRITER | REMOVER):
        if program not in touch.claimants and not touch.flags & STRICT:
            touch.claimants += (program,)
    elif not touch.flags & CLEARED:
        touch.flags |= STRICT


class Resolver:
    def __init__(self, touches: dict[bytes, Touch], workspace: bytes) -> None:
        self._touches = touches
        self._workspace = workspace
        # A folder as it was spelled -> its real path and a slash.
        self._folders: dict[bytes, bytes] = {}
        # After `resolve`: whether a folder on the way was missing, so that the call will fail.
        self.blocked = False
        # After `resolve` gave None: the kernel's own path that it led to, if any.
        self.kernel_path = b""
        # Found absent since `resolve` began, so that one call need not look twice.
        self._just_missed: Touch | None = None
        # Is told of each path that leads through a descriptor, such as /proc/7/fd/0.
        self.on_descriptor: Callable[[bytes], None] | None = None
        self._fresh_from_ns = 1 << 63

    def begin_within_tick(self) -> None:
        """For a start that has not waited for the next tick of the clock that stamps files.

        It waits only on meeting a file from this tick, whose next change might not show.
        """
        self._fresh_from_ns = file_clock()

    def forget_folders(self) -> None:
        self._folders.clear()

    def touch(self, path: bytes, *, absent: bool = False) -> Touch:
        touch = self._touches.get(path)
        if touch is not None:
            return touch
        touch = self._touches[path] = Touch(path)
        touch.seen_ns = monotonic_ns()
        parent = self._touches.get(path.rpartition(b"/")[0])
        if parent is not None:
            touch.flags = parent.flags & CLEARED
        if absent:
            return touch
        try:
            status = os.lstat(path)
            if status.st_ctime_ns >= self._fresh_from_ns and not S_ISDIR(status.st_mode):
                file_clock_after(status.st_ctime_ns)
                status = os.lstat(path)
        except FileNotFoundError:
            self._just_missed = touch
            return touch
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG and len(path) >= 4096:
                raise
            if error.errno == errno.EACCES and parent is not None:
                parent.flags |= INSPECTED
            return touch
        touch.mode, touch.stamp = status.st_mode, stamp_of(status)
        if S_ISLNK(touch.mode):
            touch.content = os.readlink(path)
        return touch

    def mode_now(self, touch: Touch) -> int:
        if touch.mode and not touch.flags & WRITTEN:
            return touch.mode
        if touch is self._just_missed or not os.access(touch.path, os.F_OK, follow_symlinks=False):
            return 0
        if not touch.flags & WRITTEN:
            touch.flags |= FOREIGN
        try:
            return os.lstat(touch.path).st_mode
        except OSError:
            return 0

    def resolve(self, tracee: Tracee, path: bytes, follow: bool) -> Touch | None:
        """The touch of an absolute path. None for the kernel's own files and for a link loop."""
        self._just_missed = None
        spelled, _, name = path.rpartition(b"/")
        folder = self._folders.get(spelled)
        if folder is not None and name not in _NOT_NAMES:
            real = folder + name
            touch = self._touches.get(real)
            # No remembered folder is in /proc, /sys or /dev, so only a child of / can be.
            if touch is None and (folder != b"/" or not is_kernel_path(real)):
                touch = self.touch(real)
            if touch is not None and not (follow and S_ISLNK(self.mode_now(touch))):
                self.blocked = False
                return touch
        return self._walk(tracee, path, follow)

    def reach(self, tracee: Tracee, path: bytes, *, follow: bool) -> Touch | None:
        """The touch that a write would reach, or None if it fails on the way."""
        touch = self.resolve(tracee, path, follow)
        return None if self.blocked else touch

    def _walk(self, tracee: Tracee, path: bytes, follow: bool) -> Touch | None:
        program = tracee.process.program
        pending = path.split(b"/")[::-1]
        current = b""
        links = climbed = 0
        ends_in_link = False
        # A remover's walk must not hide that someone else passed through the folder too.
        cacheable = not program.roles & REMOVER
        self.blocked, self.kernel_path = False, b""
        while pending:
            if cacheable and len(pending) == 1:
                self._folders[path.rpartition(b"/")[0]] = current + b"/"
                cacheable = False
            name = pending.pop()
            if name in _NOT_NAMES:
                if name == b"..":
                    if current == self._workspace:
                        climbed, cacheable = CLIMBED, False
                    current = current.rpartition(b"/")[0]
                continue
            real = current + b"/" + name
            is_last = not pending
            if is_kernel_path(real):
                cacheable = False
                if self.on_descriptor and current.endswith(b"/fd") and name.isdigit():
                    self.on_descriptor(real)
                text = _kernel_link(tracee, real) if follow or not is_last else None
            else:
                touch = self.touch(real)
                touch.flags |= climbed
                mode = self.mode_now(touch)
                is_link = S_ISLNK(mode)
                if is_last and not (follow and is_link):
                    if ends_in_link and not touch.flags & (WRITTEN | CLEARED):
                        # What an overwriter finds here may decide whether it replaces the link.
                        touch.flags |= STRICT
                    return touch
                ends_in_link |= is_last
                if not is_link and not S_ISDIR(mode):
                    return self._stop_at(touch, mode, pending, program)
                self._pass_through(touch, program)
                text = self._link_text(touch) if is_link else None
            if text is None:
                current = real
                continue
            links += 1
            if links > _MAX_LINKS:
                return None
            if text[:1] == b"/":
                current = b""
            pending += text.split(b"/")[::-1]
        if is_kernel_path(current):
            self.kernel_path = current
            return None
        touch = self.touch(current or b"/")
        touch.flags |= climbed
        return touch

    def _pass_through(self, touch: Touch, program: Program) -> None:
        touch.roles |= program.roles
        if not touch.flags & WRITTEN:
            touch.flags |= SEEN
            if touch.mode & S_IFDIR and program.roles & (OVERWRITER | REMOVER):
                note_probe(touch, program)
            else:
                touch.flags |= STRICT

    def _link_text(self, touch: Touch) -> bytes:
        if touch.flags & WRITTEN or touch.content is None:
            return os.readlink(touch.path)
        return touch.content

    def _stop_at(self, touch: Touch, mode: int, pending: list[bytes], program: Program) -> Touch:
        """A folder on the way is missing. What lies beyond it was looked for all the same."""
        names = [name for name in reversed(pending) if name not in (b"", b".")]
        if not names and not mode and b"." not in pending:
            return touch  # only a trailing slash, as in `mkdir out/`
        self.blocked = True
        climbed = touch.flags & CLIMBED
        for name in [*names, b".."]:
            touch.roles |= program.roles
            if not touch.flags & WRITTEN:
                touch.flags |= SEEN | climbed
                note_probe(touch, program)
                if (program.roles & REMOVER or b".." in names) and not touch.flags & CLEARED:
                    touch.flags |= STRICT
            if name == b"..":
                break
            touch = self.touch(touch.path + b"/" + name, absent=True)
        return touch


def _kernel_link(tracee: Tracee, path: bytes) -> bytes | None:
    """Where a link under /proc or /dev leads for the tracee, unless that is no file."""
    if path in (b"/proc/self", b"/proc/thread-self"):
        return b"%d" % tracee.tid
    try:
        text = os.readlink(path)
    except OSError:
        return None
    is_nameless = path.startswith(b"/proc/") and (b":[" in text or text.endswith(b" (deleted)"))
    return None if is_nameless and not os.path.lexists(text) else text
