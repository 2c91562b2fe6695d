"""The caller's side of a `fork_server`, which a sandbox shares with its forks."""

from __future__ import annotations

import socket
import threading
from contextlib import ExitStack, suppress

from snapcache.sandbox.helper.interpreter import end_writing, socket_pair, start_python
from snapcache.sandbox.helper.requests import CALL, send_request


class Keepers:
    """The server ends with the last of them."""

    def __init__(self) -> None:
        self._process, self._server = start_python("snapcache.sandbox.helper.fork_server")
        self._count = 0
        self._lock = threading.Lock()

    def another(self, held: ExitStack) -> socket.socket:
        """A socket to a new keeper. Closing `held` waits for that to clean up."""
        with self._lock:
            self._count += 1
        held.callback(self._note_end)
        keeper, theirs = socket_pair()
        held.enter_context(keeper)
        held.callback(_hang_up, keeper)
        with theirs:
            send_request(self._server, CALL, [theirs.fileno()])
        return keeper

    def _note_end(self) -> None:
        with self._lock:
            self._count -= 1
            if not self._count:
                end_writing(self._server)
                self._process.wait()
                self._server.close()


def _hang_up(keeper: socket.socket) -> None:
    end_writing(keeper)
    with suppress(ConnectionError):
        keeper.recv(1)
