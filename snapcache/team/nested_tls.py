"""An https:// server behind an https:// proxy, which `http.client` can't reach by itself.

`ssl` wraps only a plain socket, so the server's TLS runs in memory, over the proxy's.
"""

from __future__ import annotations

import http.client
import io
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from snapcache.team.proxies import Proxy

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")

_PIECE_SIZE = 64 << 10


class NestedConnection(http.client.HTTPConnection):
    default_port = http.client.HTTPS_PORT

    def __init__(self, host: str, port: int, proxy: Proxy, context: ssl.SSLContext) -> None:
        super().__init__(host, port)
        self._proxy = proxy
        self._context = context

    def connect(self) -> None:
        first = http.client.HTTPSConnection(*self._proxy[:2], context=self._context)
        target = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        first.request("CONNECT", target, headers={**self._proxy.headers, "host": target})
        answer = http.client.HTTPResponse(first.sock, method="CONNECT")
        answer.begin()
        if answer.status != 200:
            raise OSError(f"its proxy answered {answer.status}")
        self.sock = _InnerSocket(first.sock, self._context, self.host)


class _InnerSocket:
    """As much of a socket as `http.client` uses."""

    def __init__(self, outer: ssl.SSLSocket, context: ssl.SSLContext, host: str) -> None:
        self._outer = outer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._complete(self._tls.do_handshake)

    def sendall(self, data: bytes) -> None:
        self._complete(lambda: self._tls.write(data))

    def recv(self, size: int) -> bytes:
        try:
            return self._complete(lambda: self._tls.read(size))
        except ssl.SSLEOFError:
            return b""  # as a plain SSLSocket does; HTTP notices a body that is cut short

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def close(self) -> None:
        """An answer may still be being read. The outer socket closes with its last user."""

    def _complete(self, step: Callable[[], T]) -> T:
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                self._flush()
                if data := self._outer.recv(_PIECE_SIZE):
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()
            else:
                self._flush()
                return result

    def _flush(self) -> None:
        if data := self._outgoing.read():
            self._outer.sendall(data)


class _Reader(io.RawIOBase):
    def __init__(self, source: _InnerSocket) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        data = self._source.recv(len(view))
        view[: len(data)] = data
        return len(data)
