"""The tracer: keeps track of processes, and hands each stopped syscall to its handler."""

from __future__ import annotations

import os

from snapcache.host.kernel import process_field
from snapcache.host.signals import signal
from snapcache.tracing import ptrace, syscalls
from snapcache.tracing.ptrace import STOPPING_SIGNALS, EndedError
from snapcache.tracing.renames import mending
from snapcache.tracing.tracee import BadCallError, Process, Program, Tracee

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.tracing.observer import Observer
    from snapcache.tracing.tracee import Handler

_SECCOMP_STOP = (ptrace.EVENT_SECCOMP << 8 | signal.SIGTRAP) << 8 | 0x7F
# inotify queues 16,384 events by default, and a stop causes at most three.
_STOPS_BETWEEN_DRAINS = 1024


class Departures:
    """Takes subtasks off a tracer. This one takes none."""

    def wants(self, tracee: Tracee, argv: Sequence[bytes]) -> bool:
        """Whether the program that has just been executed is one."""
        return False

    def take(self, tracee: Tracee, call: tuple[int, ...]) -> bool:
        """At its first syscall. False if it must stay."""
        return False


class Tracer:
    def __init__(self, observer: Observer | None, *, mend_renames: bool) -> None:
        machine = os.uname().machine
        self.departures = Departures()
        self.tracees: dict[int, Tracee] = {}
        # The wait status of each process whose end was met apart from the loop's own waiting.
        self.lost: dict[int, int] = {}
        self._observer = observer
        self.stops = 0
        self._architecture = syscalls.AUDIT_ARCHITECTURES[syscalls.MACHINES.index(machine)]
        self._handlers = dict(observer.handlers) if observer else {}
        self._unknown: Handler = observer.unknown if observer else _let_pass
        for name, number in syscalls.numbers(
            syscalls.RENAMES if mend_renames else {}, machine
        ).items():
            self._handlers[number] = mending(name, self._handlers.get(number))

    def attach(self, pid: int) -> None:
        """Call before the process installs its filter. Raises OSError where ptrace is denied."""
        ptrace.seize(pid)
        if self._observer:
            ptrace.prove_readable(pid)
        self.add_stranger(pid)

    def add_stranger(self, tid: int) -> Tracee:
        observer = self._observer
        return self._add(tid, Process(observer.unknown_program() if observer else Program(0, None)))

    def serve(self, tid: int, status: int) -> None:
        if status & 0xFF != 0x7F:
            self._end(tid, status)
            return
        tracee = self.tracees.get(tid) or self._adopt(tid)
        delivered = 0
        try:
            if status == _SECCOMP_STOP:
                call = ptrace.read_call(tid)
                if ptrace.last_architecture() == self._architecture:
                    hook = self._handlers.get(call[0], self._unknown)(tracee, call)
                    tracee.on_exit = hook or tracee.on_exit
                elif self._observer:
                    self._observer.missed("a 32-bit program")
                self.stops += 1
                if not self.stops % _STOPS_BETWEEN_DRAINS and self._observer:
                    self._observer.catch_up()
            elif status >> 16 == ptrace.EVENT_STOP:
                if os.WSTOPSIG(status) in STOPPING_SIGNALS:
                    ptrace.request(ptrace.LISTEN, tid, None, None)
                    return
            elif status >> 16:
                tracee = self._on_event(tracee, status >> 16)
            elif os.WSTOPSIG(status) == ptrace.SYSCALL_STOP:
                if not self._on_step(tracee):
                    return
            else:
                delivered = os.WSTOPSIG(status)
                if self._observer:
                    self._observer.on_signal(tracee, delivered)
        except EndedError as error:
            self.lost[tid] = error.status
            self._end(tid, error.status)
            return
        except (BadCallError, ProcessLookupError):
            pass
        except Exception as error:
            # Whatever went wrong, the command must go on. A killed one has just lost its /proc.
            if self._observer and ptrace.is_stopped(tid):
                self._observer.missed(f"{type(error).__name__}: {error}")
        self.resume(tracee, delivered)

    def resume(self, tracee: Tracee, delivered: int = 0) -> None:
        steps = tracee.on_exit or tracee.process.stepping or tracee.process.is_leaving
        how = ptrace.UNTIL_SYSCALL if steps else ptrace.CONTINUE
        ptrace.request(how, tracee.tid, None, delivered)

    def stop_observing(self) -> None:
        """Let leftover processes run on at the least cost."""
        self._observer, self._handlers, self._unknown = None, {}, _let_pass
        self.departures = Departures()

    def _on_step(self, tracee: Tracee) -> bool:
        """Returns whether the process is still ours."""
        call = ptrace.read_call(tracee.tid)
        if ptrace.last_stop_kind() != ptrace.AT_ENTRY:
            hook, tracee.on_exit = tracee.on_exit, None
            if hook:
                hook(ptrace.last_result())
            return True
        if tracee.process.is_leaving:
            tracee.process.is_leaving = False
            is_native = ptrace.last_architecture() == self._architecture
            if is_native and self.departures.take(tracee, call):
                self._remove(tracee.tid)
                return False
        if self._observer:
            self._observer.on_step(tracee, call)
        return True

    def _on_event(self, tracee: Tracee, event: int) -> Tracee:
        other, process = ptrace.event_message(tracee.tid), tracee.process
        if event != ptrace.EVENT_EXEC:
            if other not in self.tracees:
                is_thread = event == ptrace.EVENT_CLONE and _is_thread_of(other, tracee.tid)
                self._add(other, process if is_thread else process.forked())
            return tracee
        # The thread that called exec has taken over the process's id.
        for tid in list(process.threads):
            self._remove(tid)
        tracee = self._add(tracee.tid, process.forked())
        if self._observer:
            argv = self._observer.on_exec(tracee)
            tracee.process.is_leaving = self.departures.wants(tracee, argv)
        return tracee

    def _adopt(self, tid: int) -> Tracee:
        """A new process may stop before its parent reports it."""
        try:
            leader = int(process_field(tid, b"Tgid"))
            kin = self.tracees[leader if leader != tid else int(process_field(tid, b"PPid"))]
        except (OSError, KeyError):
            return self.add_stranger(tid)
        return self._add(tid, kin.process if leader != tid else kin.process.forked())

    def _add(self, tid: int, process: Process) -> Tracee:
        if self._observer:
            self._observer.recorder.trace.owned.add(tid)
        tracee = self.tracees[tid] = Tracee(tid, process)
        return tracee

    def _end(self, tid: int, status: int) -> None:
        # The first thread is the last to be reported, and only its id is the process's.
        tracee = self.tracees.get(tid)
        is_last = tracee is not None and len(tracee.process.threads) == 1
        if self._observer and status == signal.SIGKILL and is_last:
            self._observer.recorder.trace.killed.add(tid)
        self._remove(tid)

    def _remove(self, tid: int) -> None:
        if tracee := self.tracees.pop(tid, None):
            tracee.process.threads.discard(tid)
            if self._observer:
                self._observer.on_end(tid)
            if not tracee.process.threads:
                tracee.process.forget_memory()


def _let_pass(tracee: Tracee, call: tuple[int, ...]) -> None:
    return None


def _is_thread_of(tid: int, other: int) -> bool:
    return os.access(f"/proc/{other}/task/{tid}", os.F_OK)
