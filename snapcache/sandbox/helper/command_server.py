"""The process behind a sandbox on disk. It hands each command to a runner.

Forking and handling signals are unsafe in the caller's process, which may have threads. Standard
input is a socket to the caller; when that ends, so does every process here.
"""

from __future__ import annotations

import os
import select
import signal
import socket
from contextlib import suppress

from snapcache.errors import SnapcacheError
from snapcache.process.descendants import adopt_orphans, kill_descendants
from snapcache.process.private_network import enter_private_network
from snapcache.sandbox.helper import runner
from snapcache.sandbox.helper.cached import Caching
from snapcache.sandbox.helper.requests import (
    DISCARD,
    RUN,
    RUN_CACHED,
    SOCKET,
    next_request,
    payload_from,
    send_failure,
    send_payload,
    send_request,
)

_MOST_IDLE_RUNNERS = 4


def main() -> None:
    control = take_over_stdin()
    root, variables, has_private_network = payload_from(control.fileno())
    try:
        if has_private_network:
            enter_private_network()
    except SnapcacheError as error:
        send_failure(control.fileno(), error)
        return
    send_payload(control.fileno(), None)
    serve(control, runner.Adapter(Caching(root, variables, has_private_network)))


def take_over_stdin() -> socket.socket:
    connection = socket.socket(fileno=os.dup(0))
    null = os.open(os.devnull, os.O_RDWR)
    for number in range(3):
        os.dup2(null, number)
    os.close(null)
    # The thread that started us may have blocked some.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return connection


def serve(control: socket.socket, adapter: runner.Adapter) -> None:
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        _Server(control, adapter).take_requests()
    finally:
        kill_descendants()
        # Not every init reaps orphans.
        with suppress(ChildProcessError):
            os.wait()


class _Server:
    def __init__(self, control: socket.socket, adapter: runner.Adapter) -> None:
        self._control = control
        self._adapter = adapter
        self._sources = select.poll()
        self._sources.register(control, select.POLLIN)
        # Each with its kind of request. The pipeline traces a cached command, so its guard can't.
        self._runners: dict[int, tuple[socket.socket, bytes]] = {}
        self._idle: list[int] = []
        self._discarded: set[int] = set()

    def take_requests(self) -> None:
        control = self._control.fileno()
        while True:
            ready = [source for source, _ in self._sources.poll()]
            for source in ready:
                if source != control:
                    self._hear(source)
            if control in ready and not self._answer(*next_request(self._control)):
                return

    def _hear(self, source: int) -> None:
        try:
            is_open = bool(os.read(source, 1 << 16))
        except ConnectionError:
            is_open = False
        if is_open and source in self._runners:
            is_open = len(self._idle) < _MOST_IDLE_RUNNERS
            self._idle.append(source)
        if not is_open:
            self._drop(source)

    def _drop(self, source: int) -> None:
        self._sources.unregister(source)
        if source in self._idle:
            self._idle.remove(source)
        if source in self._runners:
            self._runners.pop(source)[0].close()
        else:
            self._discarded.remove(source)
            os.close(source)

    def _answer(self, request: bytes, descriptors: list[int]) -> bool:
        if request == DISCARD:
            self._discarded.add(descriptors[0])
            self._sources.register(descriptors[0], select.POLLIN)
            return True
        try:
            if request == SOCKET:
                _hand_out_socket(descriptors[0])
            elif request in (RUN, RUN_CACHED):
                send_request(self._runner_for(request, descriptors), request, descriptors)
        except (SnapcacheError, OSError) as error:
            send_failure(descriptors[0], error)
        for descriptor in descriptors:
            os.close(descriptor)
        return bool(request)

    def _runner_for(self, request: bytes, descriptors: list[int]) -> socket.socket:
        for source in reversed(self._idle):
            if self._runners[source][1] == request:
                self._idle.remove(source)
                return self._runners[source][0]
        ours, theirs = socket.socketpair()
        with theirs:
            if os.fork() == 0:
                try:
                    others = (self._control.fileno(), ours.fileno(), *self._runners)
                    for descriptor in (*others, *self._discarded, *descriptors):
                        os.close(descriptor)
                    mends = self._adapter.mend_renames and request == RUN
                    runner.guard(theirs, self._adapter._replace(mend_renames=mends))
                finally:
                    os._exit(0)
        self._runners[ours.fileno()] = ours, request
        self._sources.register(ours, select.POLLIN)
        return ours


def _hand_out_socket(line: int) -> None:
    """A socket stays in the network where it was made."""
    with socket.socket(payload_from(line)) as made, socket.socket(fileno=os.dup(line)) as caller:
        send_payload(line, None)
        send_request(caller, SOCKET, [made.fileno()])
