"""A subtask in its worker's hands: it waits at its start, to be run or to be ended."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from snapcache.host import processes
from snapcache.process.job import Finished
from snapcache.process.subtasks.protocol import Assignment, Setting
from snapcache.process.subtasks.scope import Delegation, Scope
from snapcache.process.subtasks.start_state import StartState
from snapcache.reasons import Reason
from snapcache.tracing import injection, ptrace
from snapcache.tracing.observer import Observer
from snapcache.tracing.recorder import Recorder
from snapcache.tracing.streams import StreamUse
from snapcache.tracing.subtask_streams import Inheritance, SubtaskStreams, filter_for
from snapcache.tracing.trace import Span, Trace
from snapcache.tracing.tracer import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A helper such as esbuild's service ends within this of its parent.
_GRACE_SECONDS = 0.1
_SPARE_HASHING = 256 << 20
# A write of up to this much to a pipe is never mixed with a sibling's.
_ATOMIC_WRITE = 4096


class Ending(Finished):
    """How a subtask's real run ended."""

    def __init__(self) -> None:
        super().__init__()
        self.cpu_seconds = 0.0
        # Without those of the subtasks within it that have records.
        self.own_seconds = 0.0
        # Neither on a core, nor in the queue for one, nor stopped by us.
        self.idle_seconds = 0.0
        self.misuse = ""


class Subtask:
    """Making one takes the process over. Raises OSError if that is denied.

    Any method raises EndedError if the process is killed before it has been started.
    """

    state: StartState

    def __init__(
        self,
        assignment: Assignment,
        setting: Setting,
        delegation_for: Callable[[Observer], Delegation],
    ) -> None:
        self.assignment = assignment
        self.setting = setting
        self.status = 0
        self.trace = Trace()
        self.use = StreamUse(set(), set(), [], set())
        self.scope: Scope | None = None
        self.is_replayed = False
        # What earlier replays of this worker's have told the same tracer.
        self.told: set[object] = set()
        # The touches and the summary as they were before a capture changed them.
        self.sent: tuple[list[Any], object] | None = None
        self._observer: Observer | None = None
        self._delegation_for = delegation_for
        self._start = injection.Start._make(assignment.start)
        self._injector = injection.take_over(assignment.pid, self._start)

    def raise_if_ended(self) -> None:
        """A process that is being killed makes any look at it fail."""
        if not self.scope and not ptrace.is_stopped(self.assignment.pid):
            self._injector.wait()

    def is_alone(self) -> bool:
        return processes.is_alone(self.assignment.pid, self.setting.supervisor)

    def write(self, stream: int, data: bytes) -> None:
        """Have the process write to its own descriptor. Raises OSError."""
        descriptor, scratch = self.state.descriptors.get(stream), injection.scratch_of(self._start)
        if descriptor and self.use.frames is not None:
            self.use.written.add(descriptor.identity)
            self.use.frames.append((time.monotonic_ns(), descriptor.identity, data))
        for piece in _lines_of(data):
            while piece:
                self._injector.put(scratch, piece)
                result = self._injector.call("write", stream, scratch, len(piece))
                if result in (-errno.EAGAIN, -errno.EINTR):
                    time.sleep(0.001)
                elif result < 0:
                    raise OSError(-result, os.strerror(-result))
                piece = piece[max(result, 0) :]

    def end_replayed(self, exit_code: int) -> None:
        """It exits at `release`."""
        self.is_replayed, self.status = True, exit_code << 8
        if self.setting.keeps_spans:
            pid, argv, began_ns = (
                self.assignment.pid,
                self.assignment.argv,
                self.assignment.began_ns,
            )
            parent = processes.parent_of(pid)
            self.trace.spans.append(Span(pid, parent, argv, began_ns, time.monotonic_ns()))

    def run(self, *, may_nest: bool) -> Ending:
        """Its parent does not learn of its end before `release`."""
        pid, ending = self.assignment.pid, Ending()
        streams = self._begin(may_nest)
        assert self.scope
        began, cpu_before, busy_before = time.monotonic(), processes.cpu_seconds(pid), _busy(pid)
        self.status = self.scope.follow(pid)
        ending.status = os.waitstatus_to_exitcode(self.status)
        ending.seconds, ending.started_ns = time.monotonic() - began, self.assignment.started_ns
        with suppress(OSError):
            ending.cpu_seconds = processes.cpu_seconds(pid) - cpu_before
            ending.idle_seconds = ending.seconds - ending.cpu_seconds - (_busy(pid) - busy_before)
        ending.own_seconds = ending.cpu_seconds - self.scope.cached_seconds
        if not self.scope.is_empty_within(_GRACE_SECONDS) or self.scope.had_leftover:
            ending.leftover, self.scope.had_leftover = "a process that it started", True
            self.scope.release()
            self.scope.is_empty_within(float("inf"))
        assert self._observer
        ending.trace = self.trace = self._observer.finish()
        self.use, ending.misuse = streams.summary(), streams.misuse
        self.sent = sent_trace(self.trace)
        self.trace.settle()
        return ending

    def was_disturbed(self) -> bytes:
        """A file of its own that someone else has written by now, if there is one."""
        assert self._observer
        return next(iter(self._observer.recorder.interference.disturbed_paths()), b"")

    def release(self) -> None:
        if self.scope and self._observer:
            self.scope.release()
            self._observer.recorder.interference.close()
        elif self.is_replayed:
            with suppress(ptrace.EndedError):
                self._injector.exit(self.status >> 8)

    def _begin(self, may_nest: bool) -> SubtaskStreams:
        assignment, setting, state = self.assignment, self.setting, self.state
        recorder = Recorder(setting.workspace)
        recorder.spare_hashing = _SPARE_HASHING
        recorder.resolver.begin_within_tick()
        identities = {number: found.identity for number, found in state.descriptors.items()}
        streams = SubtaskStreams(
            recorder, Inheritance(identities, state.jobserver), setting.console
        )
        observer = Observer(
            recorder, streams, setting.classify, umask=state.umask, keeps_spans=setting.keeps_spans
        )
        watched = assignment.watched
        if lacking := frozenset((0, 1, 2, *identities)) - watched:
            if self._injector.add_filter(filter_for(lacking), injection.scratch_of(self._start)):
                watched |= lacking
            else:
                recorder.doubt(Reason.INCOMPLETE_TRACE, "the output of a subtask")
        self._injector.prepare(self._start.call)
        tracer = Tracer(observer, mend_renames=setting.mend_renames)
        tracee = tracer.add_stranger(assignment.pid)
        tracee.process.watched, tracee.process.executable = watched, assignment.executable
        self._observer = observer
        self.scope = Scope(tracer, self._delegation_for(observer) if may_nest else None, tracee.tid)
        try:
            observer.on_arrival(tracee, assignment.argv)
        except Exception as error:  # whatever went wrong, the program must run
            observer.missed(f"{type(error).__name__}: {error}")
        tracer.resume(tracee)
        return streams


def sent_trace(trace: Trace) -> tuple[list[Any], object]:
    return [(touch.sent(), touch.times()) for touch in trace.touches.values()], trace.sent_summary()


def _busy(pid: int) -> float:
    """Seconds for which the process was kept waiting by the machine or by us."""
    own = os.getpid()
    return processes.queued_seconds(pid) + processes.queued_seconds(own) + time.process_time()


def _lines_of(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = start + _ATOMIC_WRITE
        if end < len(data):
            end = data.rfind(b"\n", start, end) + 1 or end
        yield data[start:end]
        start = end
