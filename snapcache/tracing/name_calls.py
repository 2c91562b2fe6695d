"""Turns the syscalls that make, move or remove a name into the recorder's operations."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISLNK, S_ISREG

from snapcache.reasons import Reason
from snapcache.tracing.tracee import AT_FDCWD, AT_FOLLOW, RENAME_EXCHANGE, RENAME_NO_REPLACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee

_REMOVE_FOLDER = 0x200


class NameCalls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._resolver = recorder.resolver

    def handlers(self) -> dict[str, Handler]:
        here = AT_FDCWD
        return {
            "mkdir": lambda t, a: self.create(t, t.path(here, a[1]), a[2]),
            "mkdirat": lambda t, a: self.create(t, t.path(a[1], a[2]), a[3]),
            "mknod": lambda t, a: self.create(t, t.path(here, a[1])),
            "mknodat": lambda t, a: self.create(t, t.path(a[1], a[2])),
            "symlink": lambda t, a: self.create(t, t.path(here, a[2])),
            "symlinkat": lambda t, a: self.create(t, t.path(a[2], a[3])),
            "link": lambda t, a: self._link(t, here, a[1], here, a[2], 0),
            "linkat": lambda t, a: self._link(t, a[1], a[2], a[3], a[4], a[5]),
            "unlink": lambda t, a: self._remove(t, here, a[1], 0),
            "unlinkat": lambda t, a: self._remove(t, a[1], a[2], a[3]),
            "rmdir": lambda t, a: self._remove(t, here, a[1], _REMOVE_FOLDER),
            "rename": lambda t, a: self._rename(t, here, a[1], here, a[2], 0),
            "renameat": lambda t, a: self._rename(t, a[1], a[2], a[3], a[4], 0),
            "renameat2": lambda t, a: self._rename(t, a[1], a[2], a[3], a[4], a[5]),
        }

    def create(self, tracee: Tracee, path: bytes, mode: int = 0o777) -> ExitHook | None:
        touch = self._resolver.resolve(tracee, path.rstrip(b"/") or b"/", False)
        if touch is not None and self._resolver.blocked:
            return self._recorder.if_created(touch, tracee.process.program)
        if touch is not None:
            self._recorder.create(touch, tracee.process.program, mode)
        return None

    def _link(
        self, tracee: Tracee, folder: int, address: int, new_folder: int, new: int, flags: int
    ) -> None:
        program, path = tracee.process.program, tracee.path(folder, address)
        follow = bool(flags & AT_FOLLOW) or path == tracee.descriptor_link(folder)
        source = self._resolver.reach(tracee, path, follow=follow)
        if source is not None and not self._resolver.mode_now(source):
            self._recorder.read(source, program)
            return
        if source is not None:
            self._recorder.link_from(source, program)
        self.create(tracee, tracee.path(new_folder, new))

    def _remove(self, tracee: Tracee, folder: int, address: int, flags: int) -> None:
        touch = self._resolver.reach(
            tracee, tracee.path(folder, address).rstrip(b"/"), follow=False
        )
        if touch is None:
            return
        program, found = tracee.process.program, self._resolver.mode_now(touch)
        if S_ISDIR(found) != bool(flags & _REMOVE_FOLDER):
            self._recorder.probe(touch, program)
        elif S_ISDIR(found) and _has_entries(touch.path):
            self._recorder.list(touch, program)
        else:
            self._recorder.remove(touch, program)

    def _rename(
        self, tracee: Tracee, folder: int, address: int, new_folder: int, new: int, flags: int
    ) -> ExitHook | None:
        recorder, program = self._recorder, tracee.process.program
        source = self._resolver.reach(
            tracee, tracee.path(folder, address).rstrip(b"/"), follow=False
        )
        target = self._resolver.reach(
            tracee, tracee.path(new_folder, new).rstrip(b"/"), follow=False
        )
        found = self._resolver.mode_now(source) if source else 0
        if source is None or target is None or not found or source is target:
            for touch in filter(None, (source, target)):
                recorder.probe(touch, program)
            return None
        replaced = self._resolver.mode_now(target)
        if flags & (RENAME_NO_REPLACE | RENAME_EXCHANGE):
            recorder.probe(target, program)
            if bool(replaced) == bool(flags & RENAME_NO_REPLACE):
                recorder.probe(source, program)
                return None
        if flags & RENAME_EXCHANGE:
            recorder.read(source, program)
            recorder.read(target, program)
            if S_ISDIR(found) or S_ISDIR(replaced):
                recorder.doubt(Reason.INCOMPLETE_TRACE, "two folders were exchanged")
                return None
            recorder.move(target, source, program)
        if target.path.startswith(source.path + b"/"):
            recorder.probe(source, program)
            return None
        recorder.move(source, target, program)
        if S_ISREG(found) and not S_ISLNK(replaced):
            return None
        return lambda _: recorder.forget_folders()


def _has_entries(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is not None
    except OSError:
        return False
