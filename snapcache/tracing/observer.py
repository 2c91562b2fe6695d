"""Puts together the handlers that make a trace."""

from __future__ import annotations

import os

from snapcache.reasons import Reason
from snapcache.tracing import seccomp, syscalls
from snapcache.tracing.file_calls import FileCalls
from snapcache.tracing.name_calls import NameCalls
from snapcache.tracing.process_calls import ProcessCalls
from snapcache.tracing.recorder import Recorder
from snapcache.tracing.sockets import Sockets
from snapcache.tracing.streams import Streams
from snapcache.tracing.trace import COMPARES_TIMES, FOREIGN, TESTS_AGES, Comparison, Program, Trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Sequence

    from snapcache.tracing.trace import Classifier
    from snapcache.tracing.tracee import Tracee


class Observer:
    """The keyword arguments are those of Streams."""

    def __init__(
        self,
        workspace: bytes,
        classify: Classifier,
        *,
        inherited: Sequence[int],
        terminals: Sequence[int],
        output_files: Container[bytes],
        ask: Callable[[int], None],
    ) -> None:
        machine = os.uname().machine
        self._classify = classify
        self._recorder = recorder = Recorder(workspace)
        self._streams = streams = Streams(recorder, inherited, terminals, output_files, ask)
        self._comparers: list[Program] = []
        self.own_pids: set[int] = set()
        self.filter = seccomp.observing_filter(machine, inherited, terminals)

        names, processes = NameCalls(recorder), ProcessCalls(recorder, self.own_pids)
        named = FileCalls(recorder, streams).handlers() | names.handlers() | processes.handlers()
        named |= Sockets(recorder, names, streams).handlers() | streams.handlers()
        stream_calls = syscalls.READS | syscalls.TRANSFERS | syscalls.WAITS
        table = syscalls.FILES | syscalls.SOCKETS | syscalls.PROCESSES | syscalls.UNFOLLOWED
        numbers = syscalls.numbers(table | stream_calls | syscalls.DUPLICATES, machine)
        self.handlers = {number: named[name] for name, number in numbers.items()}
        self.unknown = processes.unknown
        self.catch_up = recorder.interference.drain
        self._stream_calls = set(syscalls.numbers(stream_calls, machine).values())
        self._closes = set(syscalls.numbers(syscalls.CLOSES, machine).values())

    def missed(self, what: str) -> None:
        self._recorder.doubt(Reason.INCOMPLETE_TRACE, what)

    def unknown_program(self) -> Program:
        return Program(self._classify([]), None)

    def on_exec(self, tracee: Tracee) -> None:
        with open(f"/proc/{tracee.tid}/cmdline", "rb") as file:
            argv = file.read().split(b"\0")[:-1]
        program = tracee.process.program = Program(self._classify(argv), tracee.process.program)
        if program.roles & TESTS_AGES:
            self._recorder.doubt(Reason.DEPENDS_ON_TIME, os.fsdecode(argv[0]))
        if program.roles & COMPARES_TIMES:
            self._comparers.append(program)
        if tracee.process.stepping:
            self._streams.review(tracee)

    def on_step(self, tracee: Tracee, call: tuple[int, ...]) -> None:
        """A process that is being stepped enters a syscall, filtered or not."""
        if call[0] in self._stream_calls:
            self.handlers[call[0]](tracee, call)
        elif call[0] in self._closes:
            tracee.on_exit = lambda _: self._streams.review(tracee)

    def finish(self) -> Trace:
        trace = self._recorder.trace
        for path in self._recorder.interference.disturbed_paths():
            if path in trace.touches:
                trace.touches[path].flags |= FOREIGN
        trace.comparisons = [
            Comparison(program.roles, program.inspected, program.opened)
            for program in self._comparers
            if program.inspected
        ]
        return trace
