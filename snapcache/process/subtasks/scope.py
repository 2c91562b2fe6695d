"""One tracer's loop. It serves its own stops, hands subtasks over, and folds in what they did."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from itertools import count

from snapcache.host.signals import signal
from snapcache.named_tuple import NamedTuple
from snapcache.process import messages
from snapcache.process.subtasks import protocol
from snapcache.process.subtasks.protocol import Assignment, Report
from snapcache.tracing import nesting, ptrace
from snapcache.tracing.paths import is_kernel_path
from snapcache.tracing.streams import StreamUse
from snapcache.tracing.trace import Trace, received_touch
from snapcache.tracing.tracee import Program
from snapcache.tracing.tracer import Departures
from snapcache.tracing.waiting import NO_STOP, Waiter, readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from snapcache.process.performer import Performer
    from snapcache.process.subtasks.pool import Pool, Worker
    from snapcache.tracing.observer import Observer
    from snapcache.tracing.tracee import Tracee
    from snapcache.tracing.tracer import Tracer

# A steady flow of stops must not keep a worker's report waiting.
_STOPS_BETWEEN_LOOKS = 32
# After these, paths may not mean to a program what they mean to us.
_BARRING_DOUBTS = {"INCOMPLETE_TRACE", "UNTRACEABLE"}
# Each level adds a worker, and a filter to its processes.
_DEEPEST = 6
_scopes = count()


class Delegation(NamedTuple):
    """How a scope hands subtasks over."""

    observer: Observer
    make_pool: Callable[[], Pool]
    performer: Performer
    ask: Callable[[int], None]
    # Those of the subtask that this scope traces.
    depth: int = 0
    jobs: int = 1


class _Away(NamedTuple):
    worker: Worker
    assignment: Assignment
    program: Program
    # How many stops the tracer had served; -1 if other subtasks were running.
    stops: int


class Scope(Departures):
    """The parent of `held` does not learn of its end before `release`."""

    def __init__(self, tracer: Tracer, delegation: Delegation | None, held: int = 0) -> None:
        self._tracer = tracer
        self._delegation = delegation
        self._held = held
        self._waiter = Waiter(held)
        self._number = next(_scopes)
        # By the pipe of their workers' answers.
        self._away: dict[int, _Away] = {}
        # By process: its argv, whether it is declared, and when it began on two clocks.
        self._leaving: dict[int, tuple[Sequence[bytes], bool, int, int]] = {}
        # The worker that holds our own first process, which has become another subtask.
        self._holder: Worker | None = None
        self._pool: Pool | None = None
        self._is_closed = False
        self._hands_over = bool(delegation and delegation.depth < _DEEPEST)
        # The command itself has a record of its own, also if a launcher starts it.
        self._awaits_command = not held
        self.entries: list[Any] = []
        self.cached_seconds = 0.0
        self.had_leftover = False
        tracer.departures = self

    @property
    def has_workers(self) -> bool:
        return self._pool is not None

    def follow(self, pid: int) -> int:
        """Serve stops until that process ends, and return its wait status.

        Raises ChildProcessError once no process is left.
        """
        tracer, waiter, lost, away = self._tracer, self._waiter, self._tracer.lost, self._away
        while pid not in lost:
            tid, status = self._next_beside_workers() if away else waiter.next_stop()
            if tid:
                tracer.serve(tid, status)
                if tid == pid and status & 0xFF != 0x7F:
                    return status
        return lost.pop(pid)

    def is_empty_within(self, seconds: float) -> bool:
        """Serve the processes that have outlived the first. Returns whether they all ended."""
        deadline = time.monotonic() + seconds
        while self._tracer.tracees or self._away:
            # A zombie that is held would be found again and again, so each is asked by its id.
            stops = list(filter(any, map(self._stop_of, list(self._tracer.tracees))))
            for stop in stops:
                self._tracer.serve(*stop)
            if (left := deadline - time.monotonic()) <= 0:
                return not (self._tracer.tracees or self._away)
            if self._tracer.tracees or self._away:
                self._hear(0 if stops else min(left, 1.0))
        return True

    def release(self) -> None:
        if self._holder:
            messages.send(self._holder.orders, protocol.RELEASE)
            self._workers().give_back(self._holder)
        elif self._held:
            try:
                os.waitpid(self._held, ptrace.WAIT_ALL | os.WNOHANG)
            except ChildProcessError:
                pass
        self._holder, self._held = None, 0

    def close(self) -> None:
        """From now on a worker ends with its subtask, and what that did is not kept."""
        self._is_closed = True
        if self._pool:
            self._pool.dismiss_idle()

    def wants(self, tracee: Tracee, argv: Sequence[bytes]) -> bool:
        delegation, process = self._delegation, tracee.process
        if delegation is None or not self._hands_over or process.wish == nesting.EXEMPT:
            return False
        if self._awaits_command:
            self._awaits_command = delegation.performer.is_launcher(argv)
            return False
        is_declared, process.wish = process.wish == nesting.DECLARED, 0
        if is_kernel_path(process.executable) or not argv:
            return False
        if _BARRING_DOUBTS & delegation.observer.recorder.trace.doubts.keys():
            return False
        if not delegation.performer.is_subtask(argv, is_declared):
            return False
        self._leaving[tracee.tid] = argv, is_declared, time.monotonic_ns(), time.time_ns()
        return True

    def take(self, tracee: Tracee, call: tuple[int, ...]) -> bool:
        from snapcache.tracing import injection

        delegation, process, pid = self._delegation, tracee.process, tracee.tid
        argv, is_declared, began_ns, started_ns = self._leaving.pop(pid)
        # A setuid or unreadable program is closed to any new tracer.
        is_open = os.stat(f"/proc/{pid}/mem").st_uid == os.geteuid()
        if delegation is None or not is_open or not (worker := self._workers().take()):
            return False
        try:
            start = injection.park(pid, call, worker.pid)
        except BaseException:
            self._workers().give_back(worker)
            raise
        assignment = Assignment(
            pid,
            tuple(start),
            argv,
            process.executable,
            process.watched,
            is_declared,
            began_ns,
            started_ns,
            delegation.depth + 1,
            delegation.jobs + len(self._away),
            self._number,
        )
        messages.send(worker.orders, protocol.ASSIGNMENT, tuple(assignment))
        stops = -1 if self._away else self._tracer.stops
        self._away[worker.answers] = _Away(worker, assignment, process.program, stops)
        delegation.observer.on_departure(pid)
        return True

    def _workers(self) -> Pool:
        assert self._delegation
        self._pool = self._pool or self._delegation.make_pool()
        return self._pool

    def _stop_of(self, tid: int) -> tuple[int, int]:
        try:
            return self._waiter.stop_now(tid)
        except ChildProcessError:
            return tid, 0  # a thread that has taken over its process's id

    def _next_beside_workers(self) -> tuple[int, int]:
        if self._tracer.stops % _STOPS_BETWEEN_LOOKS == 0:
            self._hear(0)
            if self._held in self._tracer.lost or not self._away:
                return NO_STOP
        if not (stop := self._waiter.stop_now())[0]:
            self._hear(None)
        return stop

    def _hear(self, seconds: float | None) -> None:
        """Take the workers' messages. It waits for one, or for a stop."""
        for pipe in readable(self._away, or_a_stop=True, seconds=seconds):
            assert self._delegation
            delegation, message = self._delegation, messages.receive(pipe)
            if message and message[0] == protocol.REQUEST:
                delegation.ask(message[1])
            elif message and message[0] == protocol.REPORT:
                self._on_report(delegation, self._away.pop(pipe), Report._make(message[1]))
            elif message:
                self._take_back(delegation, self._away.pop(pipe))
            else:
                self._on_death(delegation, self._away.pop(pipe))

    def _on_report(self, delegation: Delegation, away: _Away, report: Report) -> None:
        worker, assignment = away.worker, away.assignment
        if assignment.pid == self._held:
            self._holder, self._tracer.lost[self._held] = worker, report.status
        else:
            # No stop is served before the folding is done, so its parent need not wait for that.
            messages.send(worker.orders, protocol.RELEASE)
            (self._workers().dismiss if self._is_closed else self._workers().give_back)(worker)
        if self._is_closed:
            return
        self.entries += report.entries
        self.cached_seconds += report.cached_seconds
        self.had_leftover |= report.had_leftover and assignment.pid == self._held
        try:
            contested = _fold(delegation.observer, away, report, away.stops == self._tracer.stops)
        except Exception as error:  # whatever went wrong, the command must go on
            delegation.observer.missed(f"{type(error).__name__}: {error}")
            return
        if contested and report.has_entry:
            self.entries[-1] = delegation.performer.withdraw(self.entries[-1], contested)

    def _take_back(self, delegation: Delegation, away: _Away) -> None:
        """This host lets no worker trace our processes, so none is asked again."""
        from snapcache.tracing import injection

        worker, assignment, program, _ = away
        self._workers().dismiss(worker)
        self._hands_over = False
        start = injection.Start._make(assignment.start)
        try:
            injection.take_over(assignment.pid, start).prepare(start.call)
        except (OSError, ptrace.EndedError):
            self._give_up(assignment.pid)
            return
        tracee = self._tracer.add_stranger(assignment.pid)
        tracee.process.program, tracee.process.watched = program, assignment.watched
        delegation.observer.streams.review(tracee)
        self._tracer.resume(tracee)

    def _on_death(self, delegation: Delegation, away: _Away) -> None:
        self._workers().dismiss(away.worker)
        delegation.observer.missed("a worker of snapcache's was killed")
        self._give_up(away.assignment.pid)

    def _give_up(self, pid: int) -> None:
        """The kernel kills a dead worker's tracees, but one that is still parked is nobody's."""
        try:
            os.kill(pid, signal.SIGKILL)
        except OSError:
            pass
        if pid == self._held:
            self._tracer.lost[pid] = signal.SIGKILL


def _fold(observer: Observer, away: _Away, report: Report, was_alone: bool) -> bytes:
    from snapcache.tracing.folding import fold

    trace = Trace()
    for sent, times in report.touches:
        touch = received_touch(sent)
        touch.seen_ns, touch.listed_ns, touch.written_ns, touch.last_written_ns = times
        trace.touches[touch.path] = touch
    trace.receive_summary(report.summary)
    observer.streams.absorb(StreamUse._make(report.stream_use))
    # It has started none of the programs that go on here.
    stand_in = Program(away.program.roles, away.program.parent)
    return fold(observer.recorder, trace, stand_in, away.assignment.began_ns, was_alone=was_alone)
