"""The process between snapcache and the command: it mounts, starts, traces and reaps.

It is apart from snapcache so that it can outlive it. A daemon that the command leaves behind keeps
the seccomp filter, and would fail at its next file call if its tracer were gone.
"""

from __future__ import annotations

import os
import sys
import time

from snapcache.errors import UnavailableError
from snapcache.host.clock import file_clock_after
from snapcache.host.signals import signal
from snapcache.process import descriptors, launch, messages
from snapcache.process.descendants import adopt_orphans, descendants, own_name, signal_descendants
from snapcache.tracing.nesting import make_wish
from snapcache.tracing.requests import GET_READY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.process.job import Job
    from snapcache.process.outputs import Outputs
    from snapcache.process.subtasks.pool import Pool
    from snapcache.process.subtasks.scope import Scope
    from snapcache.tracing.observer import Observer
    from snapcache.tracing.trace import Classifier
    from snapcache.tracing.tracer import Tracer

FORWARDED_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_JOB_CONTROL_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
# Sent to the supervisor when the command has timed out.
END_LEFTOVERS = signal.SIGVTALRM
_PARENT_DIED = signal.SIGXCPU
WAIT_ALL = 0x40000000 if sys.platform == "linux" else 0
# Helpers such as esbuild's service end within milliseconds of their parent; a daemon does not.
_GRACE_SECONDS = 0.3
_TOUCHES_PER_MESSAGE = 2000


class Supervisor:
    """`reports` carries messages up, `echoes` the signals that we get, `go_ahead` one answer."""

    def __init__(
        self,
        job: Job,
        outputs: Outputs,
        *,
        reports: int,
        echoes: int,
        go_ahead: int,
        ends_leftovers: bool,
    ) -> None:
        self._job = job
        self._outputs = outputs
        self._reports = reports
        self._echoes = echoes
        self._go_ahead = go_ahead
        self._ends_leftovers = ends_leftovers
        self._tracer: Tracer | None = None
        self._observer: Observer | None = None
        self._scope: Scope | None = None
        self._filter = b""
        self._command = 0
        self._made_ns = time.time_ns()

    def supervise(
        self,
        workspace: bytes,
        enter: Callable[[], None] | None,
        mend_renames: bool,
        signal_mask: set[int | signal.Signals],
    ) -> None:
        """Call with our signals blocked. `signal_mask` is the one for the command."""
        try:
            if enter:
                enter()
            if self._job.has_own_network:
                from snapcache.process.private_network import enter_private_network

                enter_private_network()
        except UnavailableError as error:
            messages.send(self._reports, messages.UNAVAILABLE, str(error))
            return
        if enter:
            messages.send(self._reports, messages.ENTERED)
        # While the answer is on its way.
        if mend_renames and not self._job.classify:
            self._prepare_mending()
        if enter and not os.read(self._go_ahead, 1):
            return
        if self._job.classify:
            self._prepare_observing(workspace, self._job.classify, mend_renames)
        adopt_orphans()
        failures = self._start(signal_mask)
        if failures is None:
            return
        self._guard()
        kept = {self._reports, self._echoes, failures}
        if self._job.performer:
            kept |= descriptors.places()
        descriptors.close_all_but(kept)
        status = self._wait_for(self._command)
        self._command = 0
        failure = int(os.read(failures, 16) or 0)
        messages.send(self._reports, messages.EXITED, (os.waitstatus_to_exitcode(status), failure))
        leftover = self._settle_leftovers()
        self._send_trace()
        messages.send(self._reports, messages.DONE, leftover)
        if self._tracer and (leftover or (self._scope and self._scope.has_workers)):
            self._linger(self._tracer)

    def _prepare_mending(self) -> None:
        """With no scope: nothing is handed over, and loading one would slow every warm fork."""
        from snapcache.tracing import seccomp
        from snapcache.tracing.tracer import Tracer

        self._filter = seccomp.renames_filter(os.uname().machine)
        self._tracer = Tracer(None, mend_renames=True)

    def _prepare_observing(self, workspace: bytes, classify: Classifier, mend: bool) -> None:
        from snapcache.process.subtasks.scope import Delegation, Scope
        from snapcache.tracing import seccomp
        from snapcache.tracing.command_streams import CommandStreams
        from snapcache.tracing.observer import Observer
        from snapcache.tracing.recorder import Recorder
        from snapcache.tracing.streams import Console, identity_of
        from snapcache.tracing.tracer import Tracer
        from snapcache_store.files import current_umask

        job, writers = self._job, self._outputs.writers
        output_files = {os.readlink(b"/proc/self/fd/%d" % stream) for stream in writers}
        for stream, writer in writers.items():
            os.dup2(writer, stream)
        inherited = descriptors.open_inherited_descriptors()
        terminals = [stream for stream in writers if os.isatty(stream)]
        console = Console(
            set(map(identity_of, terminals)),
            output_files,
            lambda request: messages.send(self._reports, messages.REQUEST, request),
        )
        recorder = Recorder(workspace)
        unreplayable = list(filter(descriptors.is_unreplayable, inherited))
        streams = CommandStreams(recorder, inherited, unreplayable, console)
        self._observer = Observer(
            recorder, streams, classify, umask=current_umask(), keeps_spans=job.keeps_spans
        )
        self._filter = seccomp.observing_filter(os.uname().machine, inherited, terminals)
        self._tracer = Tracer(self._observer, mend_renames=mend)
        performer = job.performer

        def make_pool() -> Pool:
            from snapcache.process.subtasks.protocol import Setting
            from snapcache.process.subtasks.worker import pool_for

            assert performer
            console.ask(GET_READY)
            setting = Setting(workspace, classify, console, mend, job.keeps_spans, os.getpid())
            return pool_for(setting, performer, performer.prepare())

        self._scope = Scope(
            self._tracer,
            Delegation(self._observer, make_pool, performer, console.ask) if performer else None,
        )

    def _start(self, signal_mask: set[int | signal.Signals]) -> int | None:
        """Returns a pipe that will hold the errno if the command can't start."""
        gate, gate_writer = os.pipe()
        failures, failure_writer = os.pipe()
        self._command = os.fork()
        if self._command == 0:
            try:
                os.close(gate_writer)
                if answer := os.read(gate, 1):
                    self._tracer = self._tracer if answer == b"t" else None
                    os.write(failure_writer, b"%d" % self._become_command(signal_mask))
            finally:
                os._exit(127)
        os.close(failure_writer)
        if self._tracer:
            try:
                self._tracer.attach(self._command)
            except OSError as error:
                if self._job.classify:
                    os.kill(self._command, signal.SIGKILL)
                    os.waitpid(self._command, 0)
                    messages.send(self._reports, messages.DENIED, f"ptrace: {error.strerror}")
                    return None
                self._tracer = None  # a rename left unmended is no reason not to run
        messages.send(
            self._reports, messages.STARTED, (self._command, file_clock_after(self._made_ns))
        )
        os.write(gate_writer, b"t" if self._tracer else b"u")
        return failures

    def _become_command(self, signal_mask: set[int | signal.Signals]) -> int:
        for stream, writer in self._outputs.writers.items():
            os.dup2(writer, stream)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        try:
            os.chdir(self._job.folder)
        except OSError as error:
            return error.errno or 1
        if self._tracer:
            from snapcache.tracing import seccomp

            try:
                seccomp.install(self._filter)
            except OSError as error:
                if self._job.classify:
                    return -(error.errno or 1)
        if self._job.wish:
            make_wish(self._job.wish)
        return launch.become(self._job.argv, self._job.environment)

    def _guard(self) -> None:
        """Survive what is meant for the command, and end it if snapcache is killed."""
        for number in _JOB_CONTROL_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        for number in FORWARDED_SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.set_wakeup_fd(self._echoes, warn_on_full_buffer=False)
        signal.signal(_PARENT_DIED, lambda *_: self._kill_command())
        signal.signal(END_LEFTOVERS, lambda *_: setattr(self, "_ends_leftovers", True))
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})
        if sys.platform == "linux":
            from snapcache.host import kernel

            kernel.prctl(kernel.PR_SET_PDEATHSIG, _PARENT_DIED)
        if self._observer:
            import resource

            # One descriptor for each living process of the command.
            ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))

    def _kill_command(self) -> None:
        signal.set_wakeup_fd(-1)
        if self._command:
            os.kill(self._command, signal.SIGKILL)

    def _wait_for(self, pid: int) -> int:
        if self._tracer and self._scope:
            return self._scope.follow(pid)
        while self._tracer:
            tid, status = os.waitpid(-1, WAIT_ALL)
            self._tracer.serve(tid, status)
            if tid == pid and not os.WIFSTOPPED(status):
                return status
        while (ended := os.wait())[0] != pid:
            pass
        return ended[1]

    def _settle_leftovers(self) -> str:
        """Returns the name of a process that outlives the command, if any does."""
        is_captured = self._job.listener or self._job.classify
        if not self._has_leftovers_after(_GRACE_SECONDS if is_captured else 0):
            return ""
        names = list(descendants(os.getpid()).values())
        # Workers go by our own name.
        name = next((name for name in names if name != own_name()), next(iter(names), "now ending"))
        while self._ends_leftovers and signal_descendants(os.getpid(), signal.SIGKILL):
            self._has_leftovers_after(0.05)
        return name

    def _has_leftovers_after(self, seconds: float) -> bool:
        if self._scope and self._scope.has_workers:
            # Idle workers are children too, so the want of children is no sign.
            return not self._scope.is_empty_within(seconds)
        deadline = time.monotonic() + seconds
        try:
            while True:
                pid, status = os.waitpid(-1, WAIT_ALL | os.WNOHANG)
                if pid and self._tracer:
                    self._tracer.serve(pid, status)
                if time.monotonic() >= deadline:
                    return True
                if not pid:
                    time.sleep(0.0002)
        except ChildProcessError:
            return False

    def _send_trace(self) -> None:
        if not self._observer:
            return
        trace = self._observer.finish()
        trace.settle()
        if self._scope:
            self._scope.close()
            messages.send(
                self._reports, messages.SUBTASKS, (self._scope.entries, time.process_time())
            )
        touches = list(trace.touches.values())
        for start in range(0, len(touches), _TOUCHES_PER_MESSAGE):
            batch = touches[start : start + _TOUCHES_PER_MESSAGE]
            messages.send(self._reports, messages.TOUCHES, [touch.sent() for touch in batch])
        messages.send(self._reports, messages.TRACE, trace.sent_summary())

    def _linger(self, tracer: Tracer) -> None:
        signal.set_wakeup_fd(-1)
        os.setsid()
        os.chdir("/")
        tracer.stop_observing()
        try:
            self._wait_for(-1)
        except ChildProcessError:
            pass
