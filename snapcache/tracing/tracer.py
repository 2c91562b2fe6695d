"""The ptrace loop: keeps track of processes, and hands each stopped syscall to its handler."""

from __future__ import annotations

import os
import signal

from snapcache.reasons import Reason
from snapcache.tracing import ptrace, seccomp, syscalls
from snapcache.tracing.file_calls import FileCalls
from snapcache.tracing.kernel import process_field
from snapcache.tracing.process_calls import ProcessCalls
from snapcache.tracing.recorder import Recorder
from snapcache.tracing.renames import mending
from snapcache.tracing.sockets import Sockets
from snapcache.tracing.streams import Streams
from snapcache.tracing.trace import COMPARES_TIMES, FOREIGN, TESTS_AGES, Program, Trace
from snapcache.tracing.tracee import BadCallError, Process, Tracee

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Sequence

    from snapcache.tracing.trace import Classifier
    from snapcache.tracing.tracee import Handler

_SECCOMP_STOP = (ptrace.EVENT_SECCOMP << 8 | signal.SIGTRAP) << 8 | 0x7F
_STOPPING_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
# inotify queues 16,384 events by default, and a stop causes at most three.
_STOPS_BETWEEN_DRAINS = 1024


class Tracer:
    """Without `classify` it observes nothing, and only mends renames."""

    def __init__(
        self,
        workspace: bytes,
        classify: Classifier | None,
        *,
        mend_renames: bool,
        inherited: Sequence[int],
        terminals: Sequence[int],
        output_files: Container[bytes],
        ask: Callable[[int], None],
    ) -> None:
        machine = os.uname().machine
        self._classify = classify
        self._recorder = recorder = Recorder(workspace)
        self._streams = streams = Streams(recorder, inherited, terminals, output_files, ask)
        self._tracees: dict[int, Tracee] = {}
        self._pids: set[int] = set()
        self._comparers: list[Program] = []
        self._stops = 0
        self._architecture = syscalls.AUDIT_ARCHITECTURES[syscalls.MACHINES.index(machine)]

        files, processes = FileCalls(recorder, streams), ProcessCalls(recorder, self._pids)
        named = files.handlers() | Sockets(recorder, files, streams).handlers()
        named |= processes.handlers() | streams.handlers()
        if mend_renames:
            for name in syscalls.RENAMES:
                named[name] = mending(name, named[name] if classify else None)
        stream_calls = syscalls.READS | syscalls.TRANSFERS | syscalls.WAITS
        table = syscalls.FILES | syscalls.SOCKETS | syscalls.PROCESSES | syscalls.UNFOLLOWED
        numbers = syscalls.numbers(table | stream_calls | syscalls.DUPLICATES, machine)
        self._handlers = {number: named[name] for name, number in numbers.items()}
        self._unknown: Handler = processes.unknown
        self._stream_calls = set(syscalls.numbers(stream_calls, machine).values())
        self._closes = set(syscalls.numbers(syscalls.CLOSES, machine).values())
        self.filter = (
            seccomp.observing_filter(machine, inherited, terminals)
            if classify
            else seccomp.renames_filter(machine)
        )

    def attach(self, pid: int) -> None:
        """Call before the process installs `filter`. Raises OSError where ptrace is denied."""
        ptrace.seize(pid)
        self._add(pid, Process(Program(self._classify([]) if self._classify else 0, None)))

    def follow(self, pid: int) -> int:
        """Serve stops until that process ends, and return its wait status.

        Raises ChildProcessError once no process is left.
        """
        while True:
            tid, status = os.waitpid(-1, ptrace.WAIT_ALL)
            self.serve(tid, status)
            if tid == pid and not os.WIFSTOPPED(status):
                return status

    def serve(self, tid: int, status: int) -> None:
        if status & 0xFF != 0x7F:
            self._remove(tid)
            return
        tracee = self._tracees.get(tid) or self._adopt(tid)
        delivered = 0
        try:
            if status == _SECCOMP_STOP:
                call = ptrace.read_call(tid)
                if ptrace.last_architecture() == self._architecture:
                    hook = self._handlers.get(call[0], self._unknown)(tracee, call)
                    tracee.on_exit = hook or tracee.on_exit
                elif self._classify:
                    self._recorder.doubt(Reason.INCOMPLETE_TRACE, "a 32-bit program")
                self._stops += 1
                if not self._stops % _STOPS_BETWEEN_DRAINS:
                    self._recorder.interference.drain()
            elif status >> 16 == ptrace.EVENT_STOP:
                if os.WSTOPSIG(status) in _STOPPING_SIGNALS:
                    ptrace.request(ptrace.LISTEN, tid, None, None)
                    return
            elif status >> 16:
                tracee = self._on_event(tracee, status >> 16)
            elif os.WSTOPSIG(status) == ptrace.SYSCALL_STOP:
                self._on_step(tracee)
            else:
                delivered = os.WSTOPSIG(status)
        except (BadCallError, ProcessLookupError):
            pass
        except Exception as error:
            # Whatever went wrong, the command must go on. A killed one has just lost its /proc.
            if ptrace.is_stopped(tid):
                self._recorder.doubt(Reason.INCOMPLETE_TRACE, f"{type(error).__name__}: {error}")
        steps = tracee.on_exit or tracee.process.stepping
        ptrace.request(ptrace.UNTIL_SYSCALL if steps else ptrace.CONTINUE, tid, None, delivered)

    def finish(self) -> Trace:
        trace = self._recorder.trace
        for path in self._recorder.interference.disturbed_paths():
            if path in trace.touches:
                trace.touches[path].flags |= FOREIGN
        trace.comparisons = [
            (program.roles, program.inspected, program.opened)
            for program in self._comparers
            if program.inspected
        ]
        return trace

    def stop_observing(self) -> None:
        """Let leftover processes run on at the least cost."""
        self._handlers = {}
        self._unknown = lambda tracee, call: None
        self._stream_calls = set()
        self._classify = None

    def _on_step(self, tracee: Tracee) -> None:
        call = ptrace.read_call(tracee.tid)
        if ptrace.last_stop_kind() != ptrace.AT_ENTRY:
            hook, tracee.on_exit = tracee.on_exit, None
            if hook:
                hook(ptrace.last_result())
        elif call[0] in self._stream_calls:
            self._handlers[call[0]](tracee, call)
        elif call[0] in self._closes:
            tracee.on_exit = lambda _: self._streams.review(tracee)

    def _on_event(self, tracee: Tracee, event: int) -> Tracee:
        other, process = ptrace.event_message(tracee.tid), tracee.process
        if event != ptrace.EVENT_EXEC:
            if other not in self._tracees:
                is_thread = event == ptrace.EVENT_CLONE and _is_thread_of(other, tracee.tid)
                self._add(other, process if is_thread else _forked(process))
            return tracee
        # The thread that called exec has taken over the process's id.
        for tid in list(process.threads):
            self._remove(tid)
        tracee = self._add(tracee.tid, _forked(process))
        if self._classify:
            with open(f"/proc/{tracee.tid}/cmdline", "rb") as file:
                argv = file.read().split(b"\0")[:-1]
            roles = self._classify(argv)
            tracee.process.program = Program(roles, process.program)
            if roles & TESTS_AGES:
                self._recorder.doubt(Reason.DEPENDS_ON_TIME, os.fsdecode(argv[0]))
            if roles & COMPARES_TIMES:
                self._comparers.append(tracee.process.program)
        if process.stepping:
            self._streams.review(tracee)
        return tracee

    def _adopt(self, tid: int) -> Tracee:
        """A new process may stop before its parent reports it."""
        try:
            leader = int(process_field(tid, b"Tgid"))
            kin = self._tracees[leader if leader != tid else int(process_field(tid, b"PPid"))]
        except (OSError, KeyError):
            roles = self._classify([]) if self._classify else 0
            return self._add(tid, Process(Program(roles, None)))
        return self._add(tid, kin.process if leader != tid else _forked(kin.process))

    def _add(self, tid: int, process: Process) -> Tracee:
        self._pids.add(tid)
        tracee = self._tracees[tid] = Tracee(tid, process)
        return tracee

    def _remove(self, tid: int) -> None:
        if tracee := self._tracees.pop(tid, None):
            tracee.process.threads.discard(tid)
            if not tracee.process.threads:
                tracee.process.forget_memory()


def _forked(parent: Process) -> Process:
    return Process(parent.program, parent.stepping)


def _is_thread_of(tid: int, other: int) -> bool:
    return os.access(f"/proc/{other}/task/{tid}", os.F_OK)
