"""Leads connections from the host's loopback into a sandbox's."""

from __future__ import annotations

import socket
import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from snapcache.errors import SnapcacheError, UsageError
from snapcache.sandbox.errors import own_failures
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.threads import in_thread

_READ_SIZE = 1 << 16
_RETRY_SECONDS = 0.1


class Ports:
    """They stay open until the sandbox is closed."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._exposed: dict[int, int] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._sockets: set[socket.socket] = set()
        self._listening: list[Future[None]] = []
        instance.attachments.callback(self._close)

    def expose(self, port: int) -> int:
        if not isinstance(port, int) or isinstance(port, bool) or not 0 < port < 1 << 16:
            raise UsageError(f"a port is a whole number from 1 to 65,535, not {port!r:.80}")
        if not self._instance.has_private_network and not self._instance.is_remote:
            return port
        with self._lock, own_failures():
            if port not in self._exposed:
                listener = socket.create_server(("127.0.0.1", 0))
                listener.setblocking(True)
                self._sockets.add(listener)
                self._listening.append(in_thread(lambda: self._accept(listener, port)))
                self._exposed[port] = listener.getsockname()[1]
            return self._exposed[port]

    def _accept(self, listener: socket.socket, port: int) -> None:
        while not self._closed.is_set():
            try:
                outer = listener.accept()[0]
            except OSError:
                self._closed.wait(_RETRY_SECONDS)  # out of descriptors, or shut down
            else:
                in_thread(lambda outer=outer: self._relay(outer, port))  # type: ignore[misc]
        self._drop(listener)

    def _relay(self, outer: socket.socket, port: int) -> None:
        """If nothing listens inside, the connection just ends."""
        with outer, suppress(OSError, SnapcacheError):
            with self._instance.in_use():
                inner = self._instance.connect(port)
            try:
                with self._lock:
                    if self._closed.is_set():
                        return
                    self._sockets |= {outer, inner}
                answering = in_thread(lambda: _copy(inner, outer))
                _copy(outer, inner)
                answering.result()
            finally:
                self._drop(inner)
                self._drop(outer)

    def _drop(self, connection: socket.socket) -> None:
        with self._lock:
            self._sockets.discard(connection)
            connection.close()

    def _close(self) -> None:
        with self._lock:
            self._closed.set()
            for connection in self._sockets:
                _shut(connection, socket.SHUT_RDWR)
        wait(self._listening, 1)


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        source.setblocking(True)
        target.setblocking(True)
        with suppress(OSError):
            # Both ends have joined small writes already, if they wanted to.
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_READ_SIZE):
            target.sendall(data, socket.MSG_NOSIGNAL)
    except OSError:
        _shut(source, socket.SHUT_RDWR)
    _shut(target, socket.SHUT_WR)


def _shut(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)
