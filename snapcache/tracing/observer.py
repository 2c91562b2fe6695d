"""Puts together the handlers that make a trace."""

from __future__ import annotations

import os
from time import monotonic_ns

from snapcache.host.kernel import process_field
from snapcache.host.signals import signal
from snapcache.reasons import Reason
from snapcache.tracing import nesting, ptrace, syscalls
from snapcache.tracing.file_calls import FileCalls
from snapcache.tracing.lock_calls import add_lock_handlers
from snapcache.tracing.name_calls import NameCalls
from snapcache.tracing.process_calls import ProcessCalls
from snapcache.tracing.sockets import Sockets
from snapcache.tracing.trace import (
    COMPARES_TIMES,
    DISTURBED,
    ROLES_OF_THE_RUN,
    TESTS_AGES,
    Comparison,
    Span,
    Trace,
)
from snapcache.tracing.tracee import Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.streams import Streams
    from snapcache.tracing.trace import Classifier
    from snapcache.tracing.tracee import Tracee

_STREAM_CALLS = syscalls.READS | syscalls.TRANSFERS | syscalls.WAITS | syscalls.QUESTIONS
_HANDLED = {
    **syscalls.FILES,
    **syscalls.SOCKETS,
    **syscalls.PROCESSES,
    **syscalls.UNFOLLOWED,
    **_STREAM_CALLS,
    **syscalls.DUPLICATES,
    **syscalls.NESTING_PROBE,
}
# What the kernel sends for a terminal, or for a limit.
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGXCPU, signal.SIGXFSZ)
# These pause a program or redraw its screen, and leave its result alone.
_HARMLESS = (signal.SIGCONT, signal.SIGSTOP, signal.SIGTSTP, signal.SIGWINCH)


class Observer:
    """`umask` is the first process's. With `keeps_spans` the trace holds the process tree."""

    def __init__(
        self,
        recorder: Recorder,
        streams: Streams,
        classify: Classifier,
        *,
        umask: int,
        keeps_spans: bool,
    ) -> None:
        machine = os.uname().machine
        self.recorder = recorder
        self.streams = streams
        self._classify = classify
        self._comparers: list[Program] = []
        self._open_spans: dict[int, Span] | None = {} if keeps_spans else None
        self._files = FileCalls(recorder, streams, umask)

        names, processes = NameCalls(recorder), ProcessCalls(recorder)
        named = self._files.handlers() | names.handlers() | processes.handlers()
        named |= Sockets(recorder, names, streams).handlers() | streams.handlers(named["ioctl"])
        named["getpgid"] = _note_wish
        streams.wrap(named)
        add_lock_handlers(recorder, named)
        numbers = syscalls.numbers(_HANDLED, machine)
        self.handlers = {number: named[name] for name, number in numbers.items() if name in named}
        self.unknown = processes.unknown
        self.catch_up = recorder.interference.drain
        self._stream_calls = set(syscalls.numbers(_STREAM_CALLS, machine).values())
        self._closes = set(syscalls.numbers(syscalls.CLOSES, machine).values())

    def missed(self, what: str) -> None:
        self.recorder.doubt(Reason.INCOMPLETE_TRACE, what)

    def unknown_program(self) -> Program:
        return Program(self._classify([]), None)

    def on_exec(self, tracee: Tracee) -> Sequence[bytes]:
        """Returns the new program's argv."""
        with open(f"/proc/{tracee.tid}/cmdline", "rb") as file:
            argv = file.read().split(b"\0")[:-1]
        if not tracee.process.executable:
            self.missed("this host let a program start unseen")
        self._begin_program(tracee, argv)
        if tracee.process.stepping:
            self.streams.review(tracee)
        return argv

    def on_arrival(self, tracee: Tracee, argv: Sequence[bytes]) -> None:
        """A subtask begins. Its exec was seen by another tracer, and is its first input."""
        self._begin_program(tracee, argv)
        self._files.execute(tracee, tracee.process.executable)

    def on_departure(self, pid: int) -> None:
        """A worker is going to see the whole life of this program."""
        if self._open_spans:
            self._open_spans.pop(pid, None)

    def on_end(self, pid: int) -> None:
        if self._open_spans and (span := self._open_spans.pop(pid, None)):
            self.recorder.trace.spans.append(span._replace(ended_ns=monotonic_ns()))

    def on_signal(self, tracee: Tracee, number: int) -> None:
        sender = None if number in _HARMLESS else ptrace.signal_sender(tracee.tid)
        if sender or (sender == 0 and number in _FROM_OUTSIDE):
            self.recorder.trace.senders.add(sender)

    def on_step(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        """A process that is being stepped enters a syscall, filtered or not."""
        if call[0] in self._stream_calls:
            self.handlers[call[0]](tracee, call)
        elif call[0] in self._closes:
            tracee.on_exit = lambda _: self.streams.review(tracee)

    def finish(self) -> Trace:
        """It has yet to be settled."""
        trace = self.recorder.trace
        if lack := self.recorder.interference.lack:
            self.recorder.doubt(Reason.UNWATCHED, lack)
        for path in self.recorder.interference.disturbed_paths():
            if path in trace.touches:
                trace.touches[path].flags |= DISTURBED
        trace.comparisons += [
            Comparison(program.roles, program.inspected, program.opened)
            for program in self._comparers
            if program.inspected
        ]
        for pid in list(self._open_spans or ()):
            self.on_end(pid)
        return trace

    def _begin_program(self, tracee: Tracee, argv: Sequence[bytes]) -> None:
        program = tracee.process.program = Program(self._classify(argv), tracee.process.program)
        if program.roles & TESTS_AGES:
            self.recorder.doubt(Reason.DEPENDS_ON_TIME, os.fsdecode(argv[0]))
        if roles := program.roles & ROLES_OF_THE_RUN:
            self.recorder.note_roles(roles)
        if program.roles & COMPARES_TIMES:
            self._comparers.append(program)
        if self._open_spans is not None:
            parent = int(process_field(tracee.tid, b"PPid"))
            self._open_spans[tracee.tid] = Span(tracee.tid, parent, argv, monotonic_ns(), 0)


def _note_wish(tracee: Tracee, call: tuple[int, ...]) -> None:
    if tracee.process.wish != nesting.EXEMPT:
        tracee.process.wish = call[1] & 0xFFFFFFFF
