"""Copies a subtask's log as it is written, and notices any other use of what it inherited.

Its descriptors stay as its parent made them. A filter stops at their numbers, and a copy under a
new number gets another filter: stepping would slow a compiler that holds one for all its life.
"""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Callable, Mapping
from functools import cache
from stat import S_ISREG
from time import monotonic_ns

from snapcache.named_tuple import NamedTuple
from snapcache.reasons import Reason
from snapcache.tracing import injection, seccomp
from snapcache.tracing.recorder import Recorder
from snapcache.tracing.streams import Console, Identity, Streams, StreamUse, identity_of
from snapcache.tracing.tracee import BadCallError, Tracee

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.tracee import ExitHook, Handler

    Call = tuple[int, ...]

LONGEST_LOG = 16 << 20
_FRAME_OVERHEAD = 150
_LOW_32 = 0xFFFFFFFF
_PASSED_DESCRIPTORS = (1, 1)  # SOL_SOCKET, SCM_RIGHTS
# Nothing was written, and the program will try again.
_RETRIES = (-errno.EAGAIN, -errno.EINTR, *injection.RESTARTS)
# A call that copies between descriptors: where its source, that one's offset and its target are.
_COPIES = {"sendfile": (2, 3, 1), "splice": (1, 2, 3), "copy_file_range": (1, 2, 3)}


class Inheritance(NamedTuple):
    """A subtask's descriptors at its start, without a jobserver's."""

    identities: Mapping[int, Identity]
    jobserver: bytes


@cache
def filter_for(descriptors: frozenset[int]) -> bytes:
    return seccomp.subtask_filter(os.uname().machine, sorted(descriptors))


class SubtaskStreams(Streams):
    def __init__(self, recorder: Recorder, inheritance: Inheritance, console: Console) -> None:
        identities = inheritance.identities
        super().__init__(recorder, identities, console)
        self.jobserver = inheritance.jobserver
        self._null = identity_of(b"/dev/null")
        self._outputs = {identities.get(1), identities.get(2)} - {None, self._null}
        self._used: set[Identity] = set()
        self._written: set[Identity] = set()
        self._frames: list[tuple[int, Identity, bytes]] | None = []
        self._asked: set[Identity | None] = set()
        self._has_locked = False
        self._room = LONGEST_LOG
        # Why its log is no log, or its streams were more to it than that.
        self.misuse = ""
        recorder.resolver.on_descriptor = self._pass_through

    def summary(self) -> StreamUse:
        if self._frames:
            self._frames.sort(key=lambda frame: frame[0])
        return StreamUse(self._used, self._written, self._frames, self._asked, self._has_locked)

    def wrap(self, handlers: dict[str, Handler]) -> None:
        on_copy = handlers["fcntl"]
        handlers.update(
            write=lambda t, a: self._write(t, a[1], lambda size: t.read(a[2], size)),
            writev=lambda t, a: self._write(t, a[1], lambda size: _gather(t, a[2], a[3], size)),
            lseek=self._seek,
            flock=self._lock,
            fcntl=lambda t, a: (self._lock if a[2] in seccomp.LOCKING_FCNTLS else on_copy)(t, a),
            epoll_ctl=self._unless_on_output(handlers["epoll_ctl"]),
            **{name: self._copier(*places) for name, places in _COPIES.items()},
        )

    def absorb(self, use: StreamUse) -> None:
        for identity in use.used | (use.written - self._outputs):
            self._note_use(identity)
        self._asked |= use.asked
        self._has_locked |= use.has_locked
        if use.frames is None and use.written & self._outputs:
            self._frames = None
        self._written |= use.written & self._outputs
        for time_ns, identity, data in use.frames or ():
            if identity in self._outputs:
                self._log(time_ns, identity, data)

    def send_message(self, tracee: Tracee, header: int) -> None:
        address, size = struct.unpack("<QQ", tracee.read(header + 32, 16).ljust(16, b"\0"))
        control = tracee.read(address, min(size, 4096)) if address and size else b""
        while len(control) >= 16:
            length, *kind = struct.unpack_from("<Qii", control)
            if tuple(kind) == _PASSED_DESCRIPTORS:
                body = control[16 : max(length, 16)]
                for (descriptor,) in struct.iter_unpack("<i", body[: len(body) & ~3]):
                    self.use(tracee, descriptor)
            control = control[max(length + 7 & ~7, 16) :]

    def review(self, tracee: Tracee) -> None:
        """No process of a subtask is stepped."""

    def _note_use(self, identity: Identity | None) -> None:
        if identity is None or identity not in self._names:
            return
        self._used.add(identity)
        # A replay can stand in for an empty input, if its key says that there is one.
        if identity != self._null:
            self.misuse = self.misuse or self._names[identity]

    def _identity(self, tracee: Tracee, descriptor: int) -> Identity | None:
        """Which stream a further descriptor stands for is a fact about the subtask's start."""
        identity, number = identity_of(tracee.descriptor_link(descriptor)), descriptor & _LOW_32
        if number > 2 and identity == self._inherited.get(number):
            self._asked.add(identity)
        return identity

    def _write(
        self, tracee: Tracee, descriptor: int, read: Callable[[int], bytes]
    ) -> ExitHook | None:
        identity = self._identity(tracee, descriptor)
        if identity is None or identity not in self._outputs:
            if identity != self._null:
                self._note_use(identity)
            return None
        self._written.add(identity)

        def on_exit(result: int) -> None:
            if result < 0 and result not in _RETRIES:
                self.misuse = self.misuse or f"an output that failed ({os.strerror(-result)})"
            elif result > self._room:
                self._frames = None
            elif result > 0:
                try:
                    data = read(result)
                except (BadCallError, OSError):
                    data = b""
                self._log(monotonic_ns(), identity, data)
                if len(data) != result:
                    self._note_use(identity)

        return on_exit if self._frames is not None else None

    def _log(self, time_ns: int, identity: Identity, data: bytes) -> None:
        self._room -= len(data) + _FRAME_OVERHEAD
        if self._room < 0:
            self._frames = None
        elif self._frames is not None:
            self._frames.append((time_ns, identity, data))

    def _copier(self, source: int, offset: int, target: int) -> Handler:
        """`cat` has the kernel copy a file to its output."""

        def handle(tracee: Tracee, call: Call) -> ExitHook | None:
            self.use(tracee, call[source])
            link = tracee.descriptor_link(call[source])

            def read(size: int) -> bytes:
                is_placed = target > source and call[target + 1]
                if call[offset] or is_placed or not S_ISREG(os.stat(link).st_mode):
                    return b""
                with (
                    open(link.replace(b"/fd/", b"/fdinfo/"), "rb") as about,
                    open(link, "rb") as file,
                ):
                    return os.pread(file.fileno(), size, int(about.readline().split()[1]) - size)

            hook = self._write(tracee, call[target], read)
            # After a refusal the program copies the bytes itself.
            return hook and (lambda result: hook(max(result, 0)))

        return handle

    def question(self, tracee: Tracee, descriptor: int) -> None:
        if descriptor & _LOW_32 not in tracee.process.watched:
            return
        identity = self._identity(tracee, descriptor)
        if not descriptor & _LOW_32 or identity not in self._outputs:
            self._asked.add(identity)

    def _lock(self, tracee: Tracee, call: Call) -> None:
        self._has_locked = True
        self.use(tracee, call[1])

    def _seek(self, tracee: Tracee, call: Call) -> ExitHook | None:
        self.question(tracee, call[1])
        if not call[2] and call[3] & _LOW_32 == os.SEEK_CUR:
            return None
        return lambda result: self.use(tracee, call[1]) if result >= 0 else None

    def _unless_on_output(self, handler: Handler) -> Handler:
        """An event loop waits until it can write."""
        return lambda t, a: (
            None if a[3] and self._identity(t, a[3]) in self._outputs else handler(t, a)
        )

    def _duplicate(self, tracee: Tracee, call: Call) -> ExitHook | None:
        identity = self._identity(tracee, call[1])
        return self._follow_copy(tracee) if identity in self._names else None

    def _follow_copy(self, tracee: Tracee) -> ExitHook:
        def on_exit(copy: int) -> None:
            process = tracee.process
            if copy < 0 or copy in process.watched:
                return
            if injection.add_filter_midway(tracee.tid, filter_for(frozenset([copy]))):
                process.watched |= {copy}
            else:
                self._recorder.doubt(Reason.INCOMPLETE_TRACE, "a copy of an inherited descriptor")

        return on_exit

    def _pass_through(self, link: bytes) -> None:
        """A path such as /dev/stdin leads to a file that another start would not have."""
        identity = identity_of(link)
        self._asked.add(identity)
        if identity in self._names and os.path.isfile(link):
            self._note_use(identity)


def _gather(tracee: Tracee, address: int, count: int, size: int) -> bytes:
    data = bytearray()
    for start, length in struct.iter_unpack("<QQ", tracee.read(address, 16 * (count & _LOW_32))):
        if wanted := min(length, size - len(data)):
            data += tracee.read(start, wanted)
    return bytes(data)
