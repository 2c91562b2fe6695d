"""Notices the use of streams that a replay can't stand in for, without touching their data.

The filter stops at the inherited descriptors' own numbers. A process that copies one, or opens the
terminal, is stepped through every syscall for as long as it holds the copy.
"""

from __future__ import annotations

import os
import select
import struct
from stat import S_ISBLK, S_ISCHR, S_ISREG

from snapcache.named_tuple import NamedTuple
from snapcache.reasons import Reason
from snapcache.tracing import ptrace, syscalls
from snapcache.tracing.requests import HOLD_OUTPUT, RELAY_KEYBOARD
from snapcache.tracing.seccomp import (
    ATTRIBUTE_IOCTLS,
    DUPLICATING_FCNTLS,
    LOCKING_FCNTLS,
    WIDTH_IOCTL,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping

    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee

# Memory devices such as /dev/null, /dev/ptmx, and pseudo-terminals.
_HARMLESS_MAJORS = (1, 5, *range(136, 144))
_MAX_POLLED = 4096
_ANONYMOUS = 0x20
_STOP_WATCHING = 2
# Runtimes try these on every low number, whatever is there.
_CLOSING_ON_EXEC_IOCTLS = (0x5450, 0x5451)

Identity = tuple[int, int]


def identity_of(path: bytes | int) -> Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Console(NamedTuple):
    """The user's end of the command's streams."""

    # The pseudo-terminals that stand in for the user's as outputs.
    terminals: Collection[Identity | None]
    # Where our own outputs go.
    output_files: Collection[bytes]
    # Takes RELAY_KEYBOARD or HOLD_OUTPUT.
    ask: Callable[[int], None]


class StreamUse(NamedTuple):
    """What a subtask did with the streams that it inherited."""

    # Those that it read, or used in any way but to write its log.
    used: set[Identity]
    # Those that it wrote its log to.
    written: set[Identity]
    # The log, each write with its time. None if it was too long to keep.
    frames: list[tuple[int, Identity, bytes]] | None
    # Those whose kind it may know, apart from its outputs. None stands for a closed one.
    asked: set[Identity | None]
    # A replay would neither wait for the lock nor keep others out.
    has_locked: bool = False


def stream_name(number: int) -> str:
    standard = ("its standard input", "its standard output", "its standard error")
    return standard[number] if number < len(standard) else f"descriptor {number}"


class Streams:
    def __init__(
        self, recorder: Recorder, inherited: Mapping[int, Identity | None], console: Console
    ) -> None:
        self._recorder = recorder
        self._inherited = inherited
        self._output_files = console.output_files
        self._ask = console.ask
        self._names = {identity_of(b"/dev/tty"): "the terminal"} | {
            identity: stream_name(number) for number, identity in reversed(list(inherited.items()))
        }
        self._names.pop(None, None)
        self._terminals = console.terminals
        # The numbers at whose use the filter stops.
        self._watched = set(inherited)
        # The named pipe through which make hands out its slots, if there is one.
        self.jobserver = b""

    def wrap(self, handlers: dict[str, Handler]) -> None:
        """A chance to put its own handlers in front of the others."""

    def absorb(self, use: StreamUse) -> None:
        """A subtask has ended."""
        for identity in use.used | use.written:
            self._note_use(identity)

    def send_message(self, tracee: Tracee, header: int) -> None:
        """The tracee sends a message, which may carry descriptors."""

    def question(self, tracee: Tracee, descriptor: int) -> None:
        """The tracee asks what a descriptor is."""

    def control(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        """An ioctl that changes no file."""
        self._recorder.trace.has_asked_width |= call[2] & 0xFFFFFFFF == WIDTH_IOCTL
        if call[2] & 0xFFFFFFFF not in _CLOSING_ON_EXEC_IOCTLS:
            self.question(tracee, call[1])

    def handlers(self, on_attributes: Handler) -> dict[str, Handler]:
        """`on_attributes` takes the ioctls that change a file."""
        return {
            **dict.fromkeys(("fstat", "lseek"), lambda t, a: self.question(t, a[1])),
            "ioctl": lambda t, a: (
                on_attributes if a[2] & 0xFFFFFFFF in ATTRIBUTE_IOCTLS else self.control
            )(t, a),
            **{name: self._user(name) for name in syscalls.TRANSFERS},
            "mmap": lambda t, a: None if a[4] & _ANONYMOUS else self.use(t, a[5]),
            "epoll_ctl": lambda t, a: None if a[2] == _STOP_WATCHING else self.use(t, a[3]),
            **dict.fromkeys(syscalls.READS, self._read),
            **dict.fromkeys(("select", "pselect6"), self._select),
            **dict.fromkeys(("poll", "ppoll"), self._poll),
            **dict.fromkeys(("dup", "dup2", "dup3"), self._duplicate),
            "fcntl": self._fcntl,
        }

    def use(self, tracee: Tracee, descriptor: int) -> None:
        self._note_use(identity_of(tracee.descriptor_link(descriptor)))

    def _note_use(self, identity: Identity | None) -> None:
        if name := self._names.get(identity):
            self._recorder.doubt(Reason.READ_STREAM, name)

    def read_file(self, path: bytes) -> None:
        """Through our pipe, `grep -r x . >out` can't tell that it would feed on its own output."""
        if path in self._output_files:
            self._ask(HOLD_OUTPUT)

    def open_kernel_path(self, tracee: Tracee, path: bytes, flags: int) -> ExitHook | None:
        """The tracee opens something under /proc, /sys or /dev."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        identity = (status.st_dev, status.st_ino)
        if identity in self._terminals and not flags & os.O_ACCMODE:
            self._read_terminal()
        if identity in self._names:
            return self._follow_copy(tracee)
        is_device = S_ISCHR(status.st_mode) and os.major(status.st_rdev) not in _HARMLESS_MAJORS
        is_setting = S_ISREG(status.st_mode) and path.startswith((b"/sys/", b"/proc/sys/"))
        if S_ISBLK(status.st_mode) or (flags & os.O_ACCMODE and (is_device or is_setting)):
            return lambda result: self._note_device(path, result)
        return None

    def review(self, tracee: Tracee) -> None:
        """Step the process if, and only if, it holds a copy that the filter does not know."""
        process, folder = tracee.process, b"/proc/%d/fd/" % tracee.tid
        was_stepping = process.stepping
        process.stepping = Reason.READ_STREAM.name not in self._recorder.trace.doubts and any(
            int(name) not in self._inherited and identity_of(folder + name) in self._names
            for name in os.listdir(folder)
        )
        if process.stepping and not was_stepping:
            for tid in process.threads - {tracee.tid}:
                ptrace.request(ptrace.INTERRUPT, tid, None, None)

    def _note_device(self, path: bytes, result: int) -> None:
        if result >= 0:
            self._recorder.doubt(Reason.OUTSIDE_EFFECT, f"it opened {os.fsdecode(path)}")

    def _read_terminal(self) -> None:
        self._recorder.doubt(Reason.READ_STREAM, "the terminal")
        self._ask(RELAY_KEYBOARD)

    def _user(self, name: str) -> Handler:
        indexes = syscalls.DESCRIPTOR_ARGUMENTS.get(name, (0,))

        def handle(tracee: Tracee, call: tuple[int, ...]) -> None:
            for index in indexes:
                self.use(tracee, call[index + 1])

        return handle

    def _read(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        self.use(tracee, call[1])
        if self._terminals and identity_of(tracee.descriptor_link(call[1])) in self._terminals:
            self._read_terminal()

    def _fcntl(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        if call[2] in DUPLICATING_FCNTLS:
            return self._duplicate(tracee, call)
        if call[2] in LOCKING_FCNTLS:
            self.use(tracee, call[1])
        return None

    def _duplicate(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        if identity_of(tracee.descriptor_link(call[1])) in self._names:
            return self._follow_copy(tracee)
        return None

    def _follow_copy(self, tracee: Tracee) -> ExitHook:
        return lambda _: self.review(tracee)

    # Asking whether input is waiting tells the command something, even if it then reads none.
    def _select(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        count = min(call[1] & 0xFFFFFFFF, _MAX_POLLED)
        if call[2] and count:
            readers = int.from_bytes(tracee.read(call[2], (count + 7) // 8), "little")
            for descriptor in range(count):
                if readers >> descriptor & 1:
                    self.use(tracee, descriptor)

    def _poll(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        entries = tracee.read(call[1], 8 * min(call[2], _MAX_POLLED))
        process = tracee.process
        for descriptor, events, _ in struct.iter_unpack("<ihh", entries[: len(entries) & ~7]):
            is_known = descriptor in self._watched or descriptor in process.watched
            if events & select.POLLIN and (is_known or process.stepping):
                self.use(tracee, descriptor)
