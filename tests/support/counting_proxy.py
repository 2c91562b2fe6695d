"""Stands before a TCP server on loopback, counts what passes, and cuts it on request."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from support.servers import LOOPBACK


class CountingProxy(ThreadingTCPServer):
    """`sent` went to the server, and `received` came from it. Past `limit` bytes sent, it cuts."""

    daemon_threads = True

    def __init__(self, behind):
        super().__init__((LOOPBACK, 0), _Relay)
        self.behind, self.port = behind, self.server_address[1]
        self.sent = self.received = 0
        self.limit = None
        # With this, the server does not hear of a cut, as when a network fails.
        self.is_silent = False
        self.held = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def traffic_of(self, act):
        sent, received = self.sent, self.received
        act()
        return self.sent - sent, self.received - received

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for connection in self.held:
            _shut(connection)
            connection.close()


class _Relay(BaseRequestHandler):
    def handle(self):
        proxy, near = self.server, self.request
        far = socket.create_connection((LOOPBACK, proxy.behind))
        proxy.held.append(far)
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._answer, args=(far,), daemon=True).start()
        with suppress(OSError):
            while data := near.recv(1 << 16):
                proxy.sent += len(data)
                if proxy.limit is not None and proxy.sent > proxy.limit:
                    break
                far.sendall(data)
        if not proxy.is_silent:
            _shut(far)

    def _answer(self, far):
        with suppress(OSError):
            while data := far.recv(1 << 16):
                self.server.received += len(data)
                self.request.sendall(data)
        _shut(self.request)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
