"""Notices the use of streams that a replay can't stand in for, without touching their data.

The filter stops at the inherited descriptors' own numbers. A process that copies one, or opens the
terminal, is stepped through every syscall for as long as it holds the copy.
"""

from __future__ import annotations

import os
import select
import struct
from stat import S_ISBLK, S_ISCHR, S_ISREG

from snapcache.reasons import Reason
from snapcache.tracing import ptrace, syscalls
from snapcache.tracing.requests import HOLD_OUTPUT, RELAY_KEYBOARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Sequence

    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee

_DUPLICATING_FCNTLS = (0, 1030)
# Memory devices such as /dev/null, /dev/ptmx, and pseudo-terminals.
_HARMLESS_MAJORS = (1, 5, *range(136, 144))
_MAX_POLLED = 4096
_ANONYMOUS = 0x20
_STOP_WATCHING = 2

Identity = tuple[int, int]


def _identity(path: bytes | int) -> Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Streams:
    def __init__(
        self,
        recorder: Recorder,
        inherited: Sequence[int],
        terminals: Sequence[int],
        output_files: Container[bytes],
        ask: Callable[[int], None],
    ) -> None:
        """`terminals` are the pseudo-terminals that stand in for the user's as outputs.

        `output_files` are where our own outputs go. `ask` takes RELAY_KEYBOARD or HOLD_OUTPUT.
        """
        self._recorder = recorder
        self._inherited = inherited
        self._output_files = output_files
        self._ask = ask
        self._names = {_identity(b"/dev/tty"): "the terminal"} | {
            _identity(number): "its standard input" if number == 0 else f"descriptor {number}"
            for number in reversed(inherited)
        }
        self._names.pop(None, None)
        self._terminals = {_identity(number) for number in terminals}

    def handlers(self) -> dict[str, Handler]:
        return {
            **{name: self._user(name) for name in syscalls.TRANSFERS},
            "mmap": lambda t, a: None if a[4] & _ANONYMOUS else self.use(t, a[5]),
            "epoll_ctl": lambda t, a: None if a[2] == _STOP_WATCHING else self.use(t, a[3]),
            **dict.fromkeys(syscalls.READS, self._read),
            **dict.fromkeys(("select", "pselect6"), self._select),
            **dict.fromkeys(("poll", "ppoll"), self._poll),
            **dict.fromkeys(("dup", "dup2", "dup3"), self._duplicate),
            "fcntl": lambda t, a: self._duplicate(t, a) if a[2] in _DUPLICATING_FCNTLS else None,
        }

    def use(self, tracee: Tracee, descriptor: int) -> None:
        if name := self._names.get(_identity(tracee.descriptor_link(descriptor))):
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
        if identity in self._names:
            return lambda _: self.review(tracee)
        if identity in self._terminals and not flags & os.O_ACCMODE:
            self._read_terminal()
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
            int(name) not in self._inherited and _identity(folder + name) in self._names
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
        if self._terminals and _identity(tracee.descriptor_link(call[1])) in self._terminals:
            self._read_terminal()

    def _duplicate(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        if _identity(tracee.descriptor_link(call[1])) in self._names:
            return lambda _: self.review(tracee)
        return None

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
        for descriptor, events, _ in struct.iter_unpack("<ihh", entries[: len(entries) & ~7]):
            if events & select.POLLIN and (
                descriptor in self._inherited or tracee.process.stepping
            ):
                self.use(tracee, descriptor)
