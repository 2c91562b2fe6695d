"""Stops a guest from outside: on its timeout, on cancellation, or on Ctrl-C.

The guest has a thread of its own, so the caller's thread stays free to take signals, and the
guest's stack is large enough whatever thread called.
"""

from __future__ import annotations

import math
import os
import select
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from snapcache.errors import UnavailableError
from snapcache.wasm.errors import CancelledError, WasmTimeoutError
from snapcache.wasm.limits import STACK_SIZE

T = TypeVar("T")

_POLL_SECONDS = 0.02
# A stopped guest ends at once, unless one of the caller's own callbacks is blocked.
_GRACE_SECONDS = 2.0
_THREAD_STACK_SIZE = 8 * STACK_SIZE
_stack_size_lock = threading.Lock()


class Watch:
    def __init__(self, timeout: float | None, cancel: threading.Event | None) -> None:
        self.reason: BaseException | None = None
        self._timeout = math.inf if timeout is None else timeout
        self._deadline = math.inf
        self._cancel = cancel
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], None] | None = None

    def run(self, work: Callable[[], T]) -> T:
        results: list[T] = []
        done = threading.Event()

        def guarded() -> None:
            try:
                results.append(work())
            except BaseException as error:
                self.reason = error
            finally:
                done.set()

        self._stop_if_due()
        self.check()
        thread = threading.Thread(target=guarded, name="wasm guest", daemon=True)
        try:
            _start(thread)
            # A stop from within, such as an exit, is waited out: its result is still to come.
            while not done.wait(_POLL_SECONDS) and not self._stop_if_due():
                pass
        finally:
            if not done.is_set():
                self.stop(CancelledError())
            if thread.ident is not None:
                thread.join(_GRACE_SECONDS)
        if results:
            return results[0]
        raise self.reason or CancelledError()

    def arm(self, interrupt: Callable[[], None]) -> None:
        """Start the clock. `interrupt` makes running wasm trap."""
        with self._lock:
            self._interrupt = interrupt
            self._deadline = time.monotonic() + self._timeout
        self.check()

    def disarm(self) -> None:
        with self._lock:
            self._interrupt = None
            self._deadline = math.inf

    def stop(self, reason: BaseException) -> None:
        """From any thread. The first reason stands."""
        with self._lock:
            self.reason = self.reason or reason
            if self._interrupt:
                self._interrupt()
        self._stopped.set()

    def check(self) -> None:
        if self.reason is not None:
            raise self.reason

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(min(seconds, threading.TIMEOUT_MAX))
        self.check()

    def read(self, descriptor: int, size: int) -> bytes:
        """`os.read` that a stop ends, and that leaves the descriptor's flags alone."""
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while True:
            self.check()
            if poller.poll(_POLL_SECONDS * 1000):
                try:
                    return os.read(descriptor, size)
                except BlockingIOError:
                    pass

    def _stop_if_due(self) -> bool:
        if self._cancel is not None and self._cancel.is_set():
            self.stop(CancelledError())
        elif time.monotonic() >= self._deadline:
            self.stop(WasmTimeoutError(self._timeout))
        else:
            return False
        return True


def _start(thread: threading.Thread) -> None:
    # The size is a setting of the whole process, and its default follows `ulimit -s`.
    with _stack_size_lock:
        previous = threading.stack_size(_THREAD_STACK_SIZE)
        try:
            thread.start()
        except RuntimeError as error:
            raise UnavailableError("can't start a thread for the guest; check `ulimit`") from error
        finally:
            threading.stack_size(previous)
