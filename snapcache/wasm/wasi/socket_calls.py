"""The WASI calls on a socket. Preview 1 can't make one, and a guest is given none."""

from __future__ import annotations

from snapcache.wasm.wasi.abi import Errno, RefusedError
from snapcache.wasm.wasi.descriptors import Descriptors


class SocketCalls:
    def __init__(self, descriptors: Descriptors) -> None:
        self._descriptors = descriptors

    def sock_accept(self, number: int, *_: int) -> None:
        self._descriptors.get(number)
        raise RefusedError(Errno.NOTSOCK)

    sock_recv = sock_send = sock_shutdown = sock_accept
