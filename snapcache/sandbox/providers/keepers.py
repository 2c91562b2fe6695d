"""The caller's side of a `fork_server`, which a sandbox shares with its forks."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from snapcache.sandbox.helper.interpreter import end_writing, socket_pair, start_python
from snapcache.sandbox.helper.requests import CALL, send_request


class Keepers:
    """The server ends with the last of them."""

    def __init__(self) -> None:
        self._process, self._server = start_python("snapcache.sandbox.helper.fork_server")
        self._count = 0
        self._lock = threading.Lock()

    @contextmanager
    def another(self) -> Iterator[socket.socket]:
        """Gives a socket to a new keeper. The block's end waits for that to clean up."""
        with self._lock:
            self._count += 1
        try:
            keeper, theirs = socket_pair()
            with keeper:
                with theirs:
                    send_request(self._server, CALL, [theirs.fileno()])
                try:
                    yield keeper
                finally:
                    end_writing(keeper)
                    with suppress(ConnectionError):
                        keeper.recv(1)
        finally:
            with self._lock:
                self._count -= 1
                if not self._count:
                    end_writing(self._server)
                    self._process.wait()
                    self._server.close()
