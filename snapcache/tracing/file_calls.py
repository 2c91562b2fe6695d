"""Turns the syscalls that open, examine or alter a file into the recorder's operations."""

from __future__ import annotations

import os
import struct
from stat import S_ISDIR, S_ISFIFO, S_ISLNK, S_ISREG, S_ISUID

from snapcache.host.kernel import process_field
from snapcache.reasons import Reason
from snapcache.tracing.attributes import attributes_of, has_attributes
from snapcache.tracing.executables import interpreter_of
from snapcache.tracing.trace import (
    ATTRIBUTES_SET,
    EXECUTED,
    LISTS_VARIABLES,
    MODE_SET,
    RESOLVES_TO_OPEN,
    SHARED,
    TIMES_SET,
    WRITTEN,
    Touch,
)
from snapcache.tracing.tracee import AT_EMPTY_PATH, AT_FDCWD, AT_FOLLOW, AT_NO_FOLLOW, Tracee

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.streams import Streams
    from snapcache.tracing.tracee import ExitHook, Handler

_RESOLVE_IN_ROOT = 0x10
_CREATE_EXCLUSIVELY = os.O_CREAT | os.O_EXCL
_MAX_INTERPRETERS = 6


class FileCalls:
    def __init__(self, recorder: Recorder, streams: Streams, umask: int) -> None:
        self._recorder = recorder
        self._resolver = recorder.resolver
        self._streams = streams
        self._first_umask = umask
        self._umask_varies = False
        self._interpreters: dict[bytes, bytes | None] = {}

    def handlers(self) -> dict[str, Handler]:
        """Each takes the tracee, and the call as its number and then its arguments."""
        here = AT_FDCWD
        inspect, probe, set_attribute = self._inspect, self._probe, self._set_attribute
        attributes = ATTRIBUTES_SET | MODE_SET
        creat = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        return {
            "open": lambda t, a: self._open(t, here, a[1], a[2], a[3]),
            "creat": lambda t, a: self._open(t, here, a[1], creat, a[2]),
            "openat": lambda t, a: self._open(t, a[1], a[2], a[3], a[4]),
            "openat2": lambda t, a: self._open_how(t, a[1], a[2], a[3]),
            "stat": lambda t, a: inspect(t, here, a[1], 0),
            "lstat": lambda t, a: inspect(t, here, a[1], AT_NO_FOLLOW),
            "newfstatat": lambda t, a: self._stat_at(t, a[1], a[2], a[4]),
            "statx": lambda t, a: self._stat_at(t, a[1], a[2], a[3]),
            "access": lambda t, a: self._access(t, here, a[1], a[2], 0),
            "faccessat": lambda t, a: self._access(t, a[1], a[2], a[3], 0),
            "faccessat2": lambda t, a: self._access(t, a[1], a[2], a[3], a[4]),
            "readlink": lambda t, a: self._read_link(t, a[1]),
            "readlinkat": lambda t, a: probe(t, a[1], a[2], AT_NO_FOLLOW),
            "getdents": lambda t, a: self._list(t, a[1]),
            "getdents64": lambda t, a: self._list(t, a[1]),
            "chdir": lambda t, a: probe(t, here, a[1], 0),
            "statfs": lambda t, a: probe(t, here, a[1], 0),
            "inotify_add_watch": lambda t, a: probe(t, here, a[2], 0),
            "name_to_handle_at": lambda t, a: probe(t, a[1], a[2], _follows_if_asked(a[5])),
            "execve": lambda t, a: self._execute(t, here, a[1]),
            "execveat": lambda t, a: self._execute(t, a[1], a[2]),
            "truncate": lambda t, a: set_attribute(t, here, a[1], 0, 0),
            "chmod": lambda t, a: set_attribute(t, here, a[1], 0, MODE_SET),
            "fchmod": lambda t, a: set_attribute(t, a[1], 0, 0, MODE_SET),
            "fchmodat": lambda t, a: set_attribute(t, a[1], a[2], 0, MODE_SET),
            "fchmodat2": lambda t, a: set_attribute(t, a[1], a[2], a[4], MODE_SET),
            "chown": lambda t, a: set_attribute(t, here, a[1], 0, ATTRIBUTES_SET),
            "lchown": lambda t, a: set_attribute(t, here, a[1], AT_NO_FOLLOW, ATTRIBUTES_SET),
            "fchown": lambda t, a: set_attribute(t, a[1], 0, 0, ATTRIBUTES_SET),
            "fchownat": lambda t, a: set_attribute(t, a[1], a[2], a[5], ATTRIBUTES_SET),
            "utime": lambda t, a: set_attribute(t, here, a[1], 0, TIMES_SET),
            "utimes": lambda t, a: set_attribute(t, here, a[1], 0, TIMES_SET),
            "futimesat": lambda t, a: set_attribute(t, a[1], a[2], 0, TIMES_SET),
            "utimensat": lambda t, a: set_attribute(t, a[1], a[2], a[4], TIMES_SET),
            # An access list is an attribute, and sets the mode.
            "setxattr": lambda t, a: set_attribute(t, here, a[1], 0, attributes),
            "lsetxattr": lambda t, a: set_attribute(t, here, a[1], AT_NO_FOLLOW, attributes),
            "fsetxattr": lambda t, a: set_attribute(t, a[1], 0, 0, attributes),
            "setxattrat": lambda t, a: set_attribute(t, a[1], a[2], a[3], attributes),
            "removexattr": lambda t, a: set_attribute(t, here, a[1], 0, attributes),
            "lremovexattr": lambda t, a: set_attribute(t, here, a[1], AT_NO_FOLLOW, attributes),
            "fremovexattr": lambda t, a: set_attribute(t, a[1], 0, 0, attributes),
            "removexattrat": lambda t, a: set_attribute(t, a[1], a[2], a[3], attributes),
            "getxattr": lambda t, a: inspect(t, here, a[1], 0),
            "lgetxattr": lambda t, a: inspect(t, here, a[1], AT_NO_FOLLOW),
            "getxattrat": lambda t, a: inspect(t, a[1], a[2], a[3]),
            "listxattr": lambda t, a: inspect(t, here, a[1], 0),
            "llistxattr": lambda t, a: inspect(t, here, a[1], AT_NO_FOLLOW),
            "listxattrat": lambda t, a: inspect(t, a[1], a[2], a[3]),
            "file_getattr": lambda t, a: inspect(t, a[1], a[2], a[5]),
            "umask": lambda t, a: self._note_umask(a[1]),
        }

    def _probe(self, tracee: Tracee, folder: int, address: int, flags: int) -> None:
        touch = self._resolver.resolve(
            tracee, tracee.path(folder, address), not flags & AT_NO_FOLLOW
        )
        if touch is not None:
            self._recorder.probe(touch, tracee.process.program)

    def _read_link(self, tracee: Tracee, address: int) -> ExitHook | None:
        self._probe(tracee, AT_FDCWD, address, AT_NO_FOLLOW)
        program = tracee.process.program
        if not program.roles & RESOLVES_TO_OPEN:
            return None
        from snapcache.tracing.quiet_links import add_detour

        program.roles &= ~RESOLVES_TO_OPEN  # one try is enough
        return lambda _: add_detour(tracee)

    def _inspect(self, tracee: Tracee, folder: int, address: int, flags: int) -> None:
        touch = self._resolver.resolve(
            tracee, tracee.path(folder, address), not flags & AT_NO_FOLLOW
        )
        if touch is not None:
            self._recorder.inspect(touch, tracee.process.program)

    def _stat_at(self, tracee: Tracee, folder: int, address: int, flags: int) -> None:
        """libc's fstat is this with an empty path, on a file whose opening was seen."""
        if flags & AT_EMPTY_PATH and tracee.names_descriptor(folder, address):
            self._streams.question(tracee, folder)
        else:
            self._inspect(tracee, folder, address, flags)

    def _access(self, tracee: Tracee, folder: int, address: int, asked: int, flags: int) -> None:
        (self._inspect if asked & 7 else self._probe)(tracee, folder, address, flags)

    def _list(self, tracee: Tracee, descriptor: int) -> None:
        try:
            path = os.readlink(tracee.descriptor_link(descriptor))
        except FileNotFoundError:
            return
        touch = self._resolver.reach(tracee, path, follow=False) if path[:1] == b"/" else None
        if touch is not None:
            self._recorder.list(touch, tracee.process.program)

    def _open_how(self, tracee: Tracee, folder: int, address: int, how: int) -> ExitHook | None:
        flags, mode, resolve = struct.unpack("<3Q", tracee.read(how, 24).ljust(24, b"\0"))
        if resolve & _RESOLVE_IN_ROOT:
            self._recorder.doubt(Reason.INCOMPLETE_TRACE, "openat2 with its own root")
        return self._open(tracee, folder, address, flags, mode)

    def _open(
        self, tracee: Tracee, folder: int, address: int, flags: int, mode: int
    ) -> ExitHook | None:
        recorder, program = self._recorder, tracee.process.program
        is_exclusive = flags & _CREATE_EXCLUSIVELY == _CREATE_EXCLUSIVELY
        follow = not (flags & os.O_NOFOLLOW or is_exclusive)
        touch = self._resolver.resolve(tracee, tracee.path(folder, address), follow)
        if touch is None:
            if self._resolver.kernel_path.endswith(b"/environ"):
                recorder.note_roles(LISTS_VARIABLES)
            return self._streams.open_kernel_path(tracee, self._resolver.kernel_path, flags)
        if flags & (os.O_PATH | os.O_DIRECTORY):
            recorder.inspect(touch, program)
        elif S_ISFIFO(touch.mode) and not touch.flags & WRITTEN:
            if touch.path != self._streams.jobserver:
                detail = f"the named pipe {os.fsdecode(touch.path)}"
                recorder.contact((touch.path,), Reason.READ_STREAM, detail)
        elif not flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
            # An overwriter opens a folder to list it, which has its own rule.
            (recorder.inspect if S_ISDIR(touch.mode) else recorder.read)(touch, program)
            self._streams.read_file(touch.path)
        elif self._resolver.blocked:
            recorder.probe(touch, program)
            return self._recorder.if_created(touch, tracee.process.program)
        else:
            self._open_for_writing(tracee, touch, flags, mode)
        return None

    def _open_for_writing(self, tracee: Tracee, touch: Touch, flags: int, mode: int) -> None:
        recorder, program = self._recorder, tracee.process.program
        found = self._resolver.mode_now(touch)
        if flags & _CREATE_EXCLUSIVELY == _CREATE_EXCLUSIVELY:
            if not recorder.create(touch, program, mode):
                return
        elif not (S_ISREG(found) if found else flags & os.O_CREAT):
            recorder.probe(touch, program)
            if found and not (S_ISDIR(found) or S_ISLNK(found) or touch.flags & WRITTEN):
                recorder.doubt(Reason.OUTSIDE_EFFECT, f"it opened {os.fsdecode(touch.path)}")
            elif S_ISFIFO(found) and flags & os.O_ACCMODE:
                recorder.interference.expect(touch.path)
            return
        elif flags & os.O_TRUNC:
            creation_mode = mode & 0o777 & ~self._umask(tracee) if flags & os.O_CREAT else None
            recorder.truncate(touch, program, creation_mode)
        elif flags & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY:
            recorder.write_over(touch, program)
        else:
            recorder.modify(touch, program, 0 if touch.flags & WRITTEN else SHARED)
        recorder.interference.expect(touch.path, 1 if flags & os.O_ACCMODE else 0)

    def _note_umask(self, umask: int) -> None:
        self._umask_varies |= umask & 0o777 != self._first_umask

    def _umask(self, tracee: Tracee) -> int:
        if self._umask_varies:
            return int(process_field(tracee.tid, b"Umask"), 8)
        return self._first_umask

    def _set_attribute(
        self, tracee: Tracee, folder: int, address: int, flags: int, effect: int
    ) -> None:
        path = tracee.path(folder, address)
        follow = not flags & AT_NO_FOLLOW or path == tracee.descriptor_link(folder)
        touch = self._resolver.reach(tracee, path, follow=follow)
        if touch is None:
            return
        if not self._resolver.mode_now(touch):
            self._recorder.probe(touch, tracee.process.program)
            return
        if effect & ATTRIBUTES_SET and not touch.flags & WRITTEN and has_attributes(touch.path):
            self._recorder.doubt(Reason.UNSUPPORTED_CHANGE, attributes_of(touch.path))
        self._recorder.modify(touch, tracee.process.program, effect)

    def _execute(self, tracee: Tracee, folder: int, address: int) -> None:
        self.execute(tracee, tracee.path(folder, address))

    def execute(self, tracee: Tracee, path: bytes) -> None:
        tracee.process.executable = path
        for _ in range(_MAX_INTERPRETERS):
            touch = self._resolver.resolve(tracee, path, True)
            if touch is None:
                return
            self._recorder.read(touch, tracee.process.program)
            mode = self._resolver.mode_now(touch)
            if not S_ISREG(mode) or not mode & 0o111:
                return
            touch.flags |= EXECUTED
            if mode & S_ISUID and os.stat(touch.path).st_uid != os.geteuid():
                self._recorder.doubt(Reason.UNTRACEABLE, f"{os.fsdecode(touch.path)} is setuid")
            if touch.flags & WRITTEN or touch.path not in self._interpreters:
                self._interpreters[touch.path] = interpreter_of(touch.path)
            interpreter = self._interpreters[touch.path]
            if interpreter is None:
                return
            path = os.path.join(tracee.descriptor_link(AT_FDCWD), interpreter)


def _follows_if_asked(flags: int) -> int:
    return 0 if flags & AT_FOLLOW else AT_NO_FOLLOW
