"""One connection to a port of the sandbox's loopback."""

from __future__ import annotations

import os
import socket

from .home import Home
from .pump import Pump
from .worker import Line, failure_words

_CONNECT_SECONDS = 10


def serve_tunnel(line: Line, _: Home) -> None:
    def connect(port: int) -> None:
        try:
            server = _connect(port)
        except OSError as error:
            line.send(*failure_words(error))
            raise EOFError from None
        server.setblocking(False)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pump.readers[os.dup(server.fileno())] = 1
        pump.feeder = server.fileno()
        pump.end_input = lambda: end_input(server)
        line.send("ok", None)

    def end_input(server: socket.socket) -> None:
        pump.feeder = None
        try:
            server.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    pump = Pump(line, {"connect": connect})
    while not pump.readers:
        pump.turn()
    while pump.readers or pump.feeder is not None:
        pump.turn()


def _connect(port: int) -> socket.socket:
    """A server that was told `localhost` may listen on either address."""
    try:
        return socket.create_connection(("127.0.0.1", port), _CONNECT_SECONDS)
    except ConnectionRefusedError as refusal:
        try:
            return socket.create_connection(("::1", port), _CONNECT_SECONDS)
        except OSError:
            raise refusal from None
