"""The workers of one tracer. Each is forked at need, and then serves one subtask after another."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Collection

from snapcache.host import kernel
from snapcache.host.signals import signal
from snapcache.named_tuple import NamedTuple
from snapcache.process import descriptors
from snapcache.tracing.waiting import readable

# Past this many at once, a program is traced in place, as no subtask.
_MOST_WORKERS = max(64, 4 * (os.cpu_count() or 1))
# They are meant for the command, whose whole process group may get them.
_IGNORED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "VTALRM", "XCPU", "PIPE")


class Worker(NamedTuple):
    pid: int
    # Our ends of its two pipes.
    orders: int
    answers: int


class Pool:
    """`serve` is a worker's whole life, and takes its ends of the pipes. `kept` stay open in it."""

    def __init__(self, serve: Callable[[int, int], None], kept: Collection[int]) -> None:
        self._serve = serve
        self._kept = kept
        self._idle: list[Worker] = []
        self.size = 0

    def take(self) -> Worker | None:
        while self._idle:
            worker = self._idle.pop()
            # An idle worker says nothing, so this is the end of its pipe.
            if not readable([worker.answers], or_a_stop=False, seconds=0):
                return worker
            self.dismiss(worker)
        try:
            return self._fork() if self.size < _MOST_WORKERS else None
        except OSError:
            return None

    def give_back(self, worker: Worker) -> None:
        self._idle.append(worker)

    def dismiss(self, worker: Worker) -> None:
        os.close(worker.orders)
        os.close(worker.answers)
        self.size -= 1

    def dismiss_idle(self) -> None:
        while self._idle:
            self.dismiss(self._idle.pop())

    def _fork(self) -> Worker:
        (order_reader, orders), (answers, answer_writer) = os.pipe(), os.pipe()
        parent = os.getpid()
        if (pid := os.fork()) == 0:
            try:
                _become_worker({order_reader, answer_writer, *self._kept})
                if os.getppid() == parent:
                    self._serve(order_reader, answer_writer)
            finally:
                os._exit(0)
        os.close(order_reader)
        os.close(answer_writer)
        self.size += 1
        return Worker(pid, orders, answers)


def _become_worker(kept: set[int]) -> None:
    # Its death in turn kills what it traces.
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    for name in _IGNORED:
        signal.signal(getattr(signal, "SIG" + name), signal.SIG_IGN)
    descriptors.close_all_but(kept | descriptors.places())
    os.chdir("/")
    gc.freeze()
    gc.enable()
