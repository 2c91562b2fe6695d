"""The ptrace loop: keeps track of processes, and hands each stopped syscall to its handler."""

from __future__ import annotations

import os

from snapcache.host.kernel import process_field
from snapcache.host.signals import signal
from snapcache.tracing import ptrace, seccomp, syscalls
from snapcache.tracing.renames import mending
from snapcache.tracing.trace import Program
from snapcache.tracing.tracee import BadCallError, Process, Tracee
from snapcache.tracing.waiting import Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.observer import Observer
    from snapcache.tracing.tracee import Handler

_SECCOMP_STOP = (ptrace.EVENT_SECCOMP << 8 | signal.SIGTRAP) << 8 | 0x7F
_STOPPING_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
# inotify queues 16,384 events by default, and a stop causes at most three.
_STOPS_BETWEEN_DRAINS = 1024


class Tracer:
    def __init__(self, observer: Observer | None, *, mend_renames: bool) -> None:
        machine = os.uname().machine
        self._observer = observer
        self._tracees: dict[int, Tracee] = {}
        self._stops = 0
        self._architecture = syscalls.AUDIT_ARCHITECTURES[syscalls.MACHINES.index(machine)]
        self._handlers = dict(observer.handlers) if observer else {}
        self._unknown: Handler = observer.unknown if observer else _let_pass
        for name, number in syscalls.numbers(
            syscalls.RENAMES if mend_renames else {}, machine
        ).items():
            self._handlers[number] = mending(name, self._handlers.get(number))
        self.filter = observer.filter if observer else seccomp.renames_filter(machine)

    def attach(self, pid: int) -> None:
        """Call before the process installs `filter`. Raises OSError where ptrace is denied."""
        ptrace.seize(pid)
        self._add(pid, self._stranger())

    def follow(self, pid: int) -> int:
        """Serve stops until that process ends, and return its wait status.

        Raises ChildProcessError once no process is left.
        """
        next_stop = Waiter().next_stop
        while True:
            tid, status = next_stop()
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
                elif self._observer:
                    self._observer.missed("a 32-bit program")
                self._stops += 1
                if not self._stops % _STOPS_BETWEEN_DRAINS and self._observer:
                    self._observer.catch_up()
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
            if self._observer and ptrace.is_stopped(tid):
                self._observer.missed(f"{type(error).__name__}: {error}")
        steps = tracee.on_exit or tracee.process.stepping
        ptrace.request(ptrace.UNTIL_SYSCALL if steps else ptrace.CONTINUE, tid, None, delivered)

    def stop_observing(self) -> None:
        """Let leftover processes run on at the least cost."""
        self._observer, self._handlers, self._unknown = None, {}, _let_pass

    def _on_step(self, tracee: Tracee) -> None:
        call = ptrace.read_call(tracee.tid)
        if ptrace.last_stop_kind() != ptrace.AT_ENTRY:
            hook, tracee.on_exit = tracee.on_exit, None
            if hook:
                hook(ptrace.last_result())
        elif self._observer:
            self._observer.on_step(tracee, call)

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
        if self._observer:
            self._observer.on_exec(tracee)
        return tracee

    def _adopt(self, tid: int) -> Tracee:
        """A new process may stop before its parent reports it."""
        try:
            leader = int(process_field(tid, b"Tgid"))
            kin = self._tracees[leader if leader != tid else int(process_field(tid, b"PPid"))]
        except (OSError, KeyError):
            return self._add(tid, self._stranger())
        return self._add(tid, kin.process if leader != tid else _forked(kin.process))

    def _stranger(self) -> Process:
        return Process(self._observer.unknown_program() if self._observer else Program(0, None))

    def _add(self, tid: int, process: Process) -> Tracee:
        if self._observer:
            self._observer.own_pids.add(tid)
        tracee = self._tracees[tid] = Tracee(tid, process)
        return tracee

    def _remove(self, tid: int) -> None:
        if tracee := self._tracees.pop(tid, None):
            tracee.process.threads.discard(tid)
            if not tracee.process.threads:
                tracee.process.forget_memory()


def _let_pass(tracee: Tracee, call: tuple[int, ...]) -> None:
    return None


def _forked(parent: Process) -> Process:
    return Process(parent.program, parent.stepping)


def _is_thread_of(tid: int, other: int) -> bool:
    return os.access(f"/proc/{other}/task/{tid}", os.F_OK)
