"""A process that runs a sandbox's commands, one at a time, and knows all their descendants.

Forking Python would treble the time of a short command. So a runner is used again, unless its
command has left a process behind. Its parent is its guard, which on an overlay also traces it:
commands inherit the filter by which their renames are mended.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from snapcache.errors import SnapcacheError
from snapcache.process import launch
from snapcache.process.descendants import adopt_orphans, kill_descendants, signal_descendants
from snapcache.process.execution import KILL_AFTER_SECONDS
from snapcache.process.job import Job
from snapcache.process.supervisor import WAIT_ALL
from snapcache.sandbox.helper.cached import Caching
from snapcache.sandbox.helper.requests import (
    IDLE,
    KILL,
    RUN_CACHED,
    next_request,
    payload_from,
    send_failure,
    send_payload,
)
from snapcache_store.files import write_all


class Adapter(NamedTuple):
    """What a backend needs of each command. `fit` changes its job."""

    caching: Caching
    mend_renames: bool = False
    fit: Callable[[Job], Job] = lambda job: job


def guard(helper: socket.socket, adapter: Adapter) -> None:
    """Call in a new child of the helper."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans()
    gate, gate_writer = os.pipe()
    if (runner := os.fork()) == 0:
        try:
            os.close(gate_writer)
            _Runner(helper, adapter, is_traced=os.read(gate, 1) == b"t").serve()
        finally:
            os._exit(0)
    helper.close()
    tracer = None
    if adapter.mend_renames:
        from snapcache.tracing.tracer import Tracer

        tracer = Tracer(None, mend_renames=True)
        try:
            tracer.attach(runner)
        except OSError:
            tracer = None  # a rename left unmended is no reason not to run
    os.write(gate_writer, b"t" if tracer else b"u")
    while (event := os.waitpid(-1, WAIT_ALL))[0] != runner or os.WIFSTOPPED(event[1]):
        if tracer:
            tracer.serve(*event)
    kill_descendants()


class _Runner:
    def __init__(self, helper: socket.socket, adapter: Adapter, *, is_traced: bool) -> None:
        self._helper = helper
        self._adapter = adapter
        self._command = 0
        self._status = 0
        # `kill 0` in one command must reach neither us nor the others.
        os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
        adopt_orphans()
        self._deaths, writer = os.pipe()
        for end in (self._deaths, writer):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if sys.platform == "linux":
            from snapcache.host import kernel
            from snapcache.tracing import seccomp

            kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
            if is_traced:
                with suppress(OSError):
                    seccomp.install(seccomp.renames_filter(os.uname().machine))

    def serve(self) -> None:
        while (message := next_request(self._helper))[0]:
            request, (line, *streams) = message
            try:
                self._start(line, streams, is_cached=request == RUN_CACHED)
            except (SnapcacheError, OSError) as error:
                send_failure(line, error)
                return
            finally:
                for stream in streams:
                    os.close(stream)
            if self._await_end(line):
                send_payload(line, self._status)
                self._linger(line)
                return
            # First, so that the caller's next command finds us.
            self._helper.send(IDLE)
            send_payload(line, self._status)
            os.close(line)

    def _start(self, line: int, streams: list[int], *, is_cached: bool) -> None:
        """A cached command has a fourth stream, for its outcome."""
        argv, folder, environment, has_terminal = payload_from(line)
        job = self._adapter.fit(Job(argv, folder, environment))
        try:
            os.chdir(job.folder)
            if is_cached:
                self._command = _fork(streams, self._adapter.caching.prepare(job, streams[3]))
            elif has_terminal:
                self._command = _fork(streams, lambda: _become_on_terminal(job))
            else:
                self._command = launch.spawn(job.argv, job.environment, streams)
        except OSError as error:
            self._status = _tell_failure(streams[2], job, error.errno or 0)
        os.chdir("/")

    def _await_end(self, line: int) -> bool:
        """Returns whether it has left a process. The caller ends its half of `line` to stop it."""
        sources = self._watching(line)
        deadline = None
        while (has_children := self._reap()) and self._command:
            ready = sources.poll(deadline and max(deadline - time.monotonic(), 0) * 1000)
            if not ready:
                kill_descendants()
            if any(source == line for source, _ in ready) and not self._obey(line):
                sources.unregister(line)
                signal_descendants(os.getpid(), signal.SIGTERM)
                deadline = time.monotonic() + KILL_AFTER_SECONDS
        if has_children and deadline:
            kill_descendants()
            return self._reap()
        return has_children

    def _linger(self, line: int) -> None:
        sources = self._watching(line)
        while self._reap():
            if any(source == line for source, _ in sources.poll()) and not self._obey(line):
                sources.unregister(line)
                os.close(line)

    def _watching(self, line: int) -> select.poll:
        sources = select.poll()
        for source in (line, self._deaths):
            sources.register(source, select.POLLIN)
        return sources

    def _obey(self, line: int) -> bool:
        """An order is a signal's number, or KILL. Returns False once there are no more."""
        try:
            order = os.read(line, 1)
        except ConnectionError:
            return False
        if order == KILL:
            kill_descendants()
        elif order and self._command:
            with suppress(OSError):
                os.kill(self._command, order[0])
        return bool(order)

    def _reap(self) -> bool:
        """Returns whether a child is left."""
        with suppress(BlockingIOError):
            os.read(self._deaths, 1 << 16)
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command:
                    self._command, self._status = 0, os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True


def _fork(streams: list[int], become: Callable[[], int]) -> int:
    if child := os.fork():
        return child
    status = SnapcacheError.exit_code
    try:
        signal.set_wakeup_fd(-1)
        for number, stream in enumerate(streams[:3]):
            os.dup2(stream, number)
            os.close(stream)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        status = become()
    finally:
        os._exit(status)


def _become_on_terminal(job: Job) -> int:
    os.login_tty(0)
    # A caller in the background ignores these, but its terminal is not this one.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    return _tell_failure(2, job, launch.become(job.argv, job.environment))


def _tell_failure(stderr: int, job: Job, failure: int) -> int:
    write_all(stderr, os.fsencode(launch.describe_failure(job.argv[0], failure) + "\n"))
    return launch.exit_code_for(failure)
