"""Runs a job under a supervisor, passing on its output and our signals."""

from __future__ import annotations

import errno
import os
import select
import sys
import time

from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.host.limits import shortage_behind
from snapcache.host.signals import signal
from snapcache.process import messages
from snapcache.process.descendants import signal_descendants
from snapcache.process.job import Finished, Job, TracingDeniedError
from snapcache.process.outputs import Outputs
from snapcache.process.supervisor import END_LEFTOVERS, FORWARDED_SIGNALS, Supervisor
from snapcache.tracing.requests import GET_READY, HOLD_OUTPUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from snapcache.tracing.trace import Trace

# How long a timed-out command has to end before it is killed.
KILL_AFTER_SECONDS = 2.0
# How long the supervisor may take to say that it got the same signal.
_ECHO_SECONDS = 0.05
_TERMINAL_POLL_SECONDS = 0.05
# Held output goes on after this long without more, in case the command waits to see it.
_SILENCE_SECONDS = 1.0
_READER_HAS_GONE = (errno.EPIPE, errno.ECONNRESET)


class Execution:
    """`enter` runs in the supervisor before the command, and may raise UnavailableError.

    `entered` then runs here, with the supervisor's id, to take hold of what it has mounted. With
    `ends_leftovers`, no process of the command outlives it.
    """

    def __init__(
        self,
        workspace: bytes,
        *,
        enter: Callable[[], None] | None = None,
        entered: Callable[[int], None] | None = None,
        mend_renames: bool = False,
        ends_leftovers: bool = False,
    ) -> None:
        self._workspace = workspace
        self._enter = enter
        self._entered = entered
        self._mend_renames = mend_renames
        self._ends_leftovers = ends_leftovers
        self._stop: int | None = None
        self._supervisor = self._command = 0
        self._finished = Finished()
        self._keyboard: int | None = None

    def run(self, job: Job) -> Finished:
        self.close()
        self._finished = finished = Finished()
        if job.classify:
            finished.trace = _prepare_trace()
        self._stop, self._performer = job.stop, job.performer
        self._outputs = Outputs(job.listener)
        self._reports, report_writer = os.pipe()
        self._echoes, echo_writer = os.pipe()
        answer_reader, self._go_ahead = os.pipe()
        os.set_blocking(echo_writer, False)
        # Held back until there is a command to pass them to.
        self._signal_mask = signal.pthread_sigmask(
            signal.SIG_BLOCK, (*FORWARDED_SIGNALS, END_LEFTOVERS)
        )
        self._supervisor = os.fork()
        if self._supervisor == 0:
            try:
                os.close(self._go_ahead)
                Supervisor(
                    job,
                    self._outputs,
                    reports=report_writer,
                    echoes=echo_writer,
                    go_ahead=answer_reader,
                    ends_leftovers=self._ends_leftovers,
                ).supervise(self._workspace, self._enter, self._mend_renames, self._signal_mask)
            except Exception as error:
                cause = shortage_behind(error) or f"{type(error).__name__}: {error}"
                messages.send(report_writer, messages.FAILED, cause)
            finally:
                os._exit(0)
        for descriptor in (report_writer, echo_writer, answer_reader):
            os.close(descriptor)
        self._outputs.close_writers()
        handlers = self._take_signals()
        self._began = time.monotonic()
        try:
            signal.setitimer(signal.ITIMER_REAL, job.timeout or 0)
            job.meanwhile()
            self._pump()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            for number, handler in handlers.items():
                signal.signal(number, handler)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)
            for descriptor in (self._reports, self._echoes, self._go_ahead):
                os.close(descriptor)
            self._outputs.finish()
        if failure := self._outputs.failure:
            finished.output_errno = 0 if failure in _READER_HAS_GONE else failure
            finished.interruption = finished.interruption or "its output was closed"
        return finished

    def close(self) -> None:
        """Reap the supervisor, unless it lingers for a leftover. Late, as it is slow to exit."""
        if self._supervisor:
            is_ending = self._ends_leftovers or not self._finished.leftover
            os.waitpid(self._supervisor, 0 if is_ending else os.WNOHANG)
            self._supervisor = 0

    def _pump(self) -> None:
        outputs = self._outputs
        tick = _TERMINAL_POLL_SECONDS if outputs.terminals else None
        while True:
            optional = (self._keyboard, self._stop if self._command else None)
            watched = [*outputs.readers, *(n for n in optional if n is not None), self._reports]
            ready = _readable(watched, _SILENCE_SECONDS if outputs.is_holding else tick)
            if not ready:
                outputs.release()
            for terminal in outputs.terminals:
                terminal.mirror_modes()
            for descriptor in ready:
                if descriptor == self._keyboard:
                    self._pass_keys(descriptor)
                elif descriptor == self._stop:
                    self._stop = None
                    self._time_out()
                elif descriptor != self._reports:
                    outputs.pass_on(descriptor)
                elif (message := messages.receive(descriptor)) is None:
                    raise SnapcacheError("the command's supervisor died; run it again")
                elif self._on_message(*message):
                    return

    def _on_message(self, kind: int, payload: Any) -> bool:
        """Returns whether it was the last."""
        finished = self._finished
        if kind == messages.UNAVAILABLE:
            raise UnavailableError(payload)
        if kind == messages.DENIED:
            raise TracingDeniedError(payload)
        if kind == messages.FAILED and finished.trace and not finished.started_ns:
            raise TracingDeniedError(payload)
        if kind == messages.FAILED:
            raise SnapcacheError(f"the command's supervisor failed: {payload}")
        if kind == messages.ENTERED:
            if self._entered:
                self._entered(self._supervisor)
            os.write(self._go_ahead, b".")
        elif kind == messages.STARTED:
            self._command, finished.started_ns = payload
            signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)
        elif kind == messages.REQUEST and payload == GET_READY and self._performer:
            self._performer.get_ready()
        elif kind == messages.REQUEST and payload == HOLD_OUTPUT:
            self._outputs.hold()
        elif kind == messages.REQUEST and self._keyboard is None:
            self._outputs.terminals[-1].relay_keyboard()
            self._keyboard = os.open("/dev/tty", os.O_RDONLY) if os.isatty(0) else None
        elif kind == messages.EXITED:
            self._command = 0
            finished.seconds = time.monotonic() - self._began
            finished.status, finished.start_errno = payload
            if finished.start_errno < 0:
                raise TracingDeniedError(f"seccomp: {os.strerror(-finished.start_errno)}")
        elif kind == messages.TOUCHES and finished.trace:
            finished.trace.receive_touches(payload)
        elif kind == messages.TRACE and finished.trace:
            finished.trace.receive_summary(payload)
        elif kind == messages.SUBTASKS:
            finished.entries, finished.supervisor_seconds = payload
        elif kind == messages.DONE:
            finished.leftover = payload
        return kind == messages.DONE

    def _pass_keys(self, keyboard: int) -> None:
        try:
            keys = os.read(keyboard, 1024)
            os.write(self._outputs.terminals[-1].reader, keys)
        except OSError:
            keys = b""
        if not keys:
            os.close(keyboard)
            self._keyboard = None

    def _take_signals(self) -> dict[int, Any]:
        """Handlers do the work themselves: the pump may be stuck on a full pipe."""
        wanted: dict[int, Callable[[int, object], None]] = {
            number: self._forward
            for number in FORWARDED_SIGNALS
            if signal.getsignal(number) != signal.SIG_IGN
        }
        wanted |= {signal.SIGALRM: self._time_out, signal.SIGWINCH: self._resize}
        return {number: signal.signal(number, handler) for number, handler in wanted.items()}

    def _forward(self, number: int, _: object) -> None:
        self._finished.interruption = signal.strsignal(number) or f"signal {number}"
        # If the supervisor got it too, it went to the whole group, and the command has it already.
        echoed = _readable([self._echoes], _ECHO_SECONDS)
        if not (echoed and number in os.read(self._echoes, 1)) and self._command:
            self._signal_command(number)

    def _time_out(self, *_: object) -> None:
        if not self._command:
            if not self._finished.seconds:
                signal.setitimer(signal.ITIMER_REAL, 0.01)  # it has yet to start
            return
        number = signal.SIGKILL if self._finished.timed_out else signal.SIGTERM
        self._finished.timed_out = True
        os.kill(self._supervisor, END_LEFTOVERS)
        if not signal_descendants(self._supervisor, number):
            self._signal_command(number)
        signal.setitimer(signal.ITIMER_REAL, KILL_AFTER_SECONDS)

    def _resize(self, *_: object) -> None:
        # The command was told as we were, but may have asked before the new size was copied.
        if sum(terminal.follow_size() for terminal in self._outputs.terminals):
            signal_descendants(self._supervisor, signal.SIGWINCH)

    def _signal_command(self, number: int) -> None:
        try:
            os.kill(self._command, number)
        except OSError:
            pass


def _readable(descriptors: list[int], seconds: float | None) -> list[int]:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(seconds and seconds * 1000)]


def _prepare_trace() -> Trace:
    machine = os.uname().machine
    if sys.platform != "linux" or not os.path.exists("/proc/self/mem"):
        raise TracingDeniedError("tracing needs Linux with /proc")
    from snapcache.tracing import syscalls, trace

    if machine not in syscalls.MACHINES or sys.maxsize < 1 << 32:
        raise TracingDeniedError(f"there is no syscall table for {machine}")
    return trace.Trace()
