"""A guest's standard streams."""

from __future__ import annotations

from collections.abc import Callable

from snapcache.errors import UsageError
from snapcache.wasm.guest import Guest
from snapcache.wasm.wasi.descriptors import STDERR, STDOUT

Sink = Callable[[bytes], object]


class Streams:
    def __init__(
        self, guest: Guest, stdin: bytes | int, stdout: Sink | None, stderr: Sink | None
    ) -> None:
        self.read_stdin = False
        self._guest = guest
        self._stdin = stdin if isinstance(stdin, int) else memoryview(stdin)
        self._sinks = {STDOUT: stdout, STDERR: stderr}

    def read(self, size: int) -> bytes:
        """Short only at the end, so that how a pipe is fed can't change the result or the fuel."""
        self.read_stdin = True
        data = bytearray()
        while isinstance(self._stdin, int) and len(data) < size:
            try:
                piece = self._guest.watch.read(self._stdin, size - len(data))
            except OSError as error:
                raise UsageError(f"stdin can't be read ({error.strerror})") from error
            data += piece
            if not piece:
                self._stdin = memoryview(b"")  # A terminal tells of its end only once.
        if not isinstance(self._stdin, int):
            data += self._stdin[:size]
            self._stdin = self._stdin[size:]
        return bytes(data)

    def write(self, stream: int, data: bytes) -> None:
        self._guest.charge_log(len(data))
        if sink := self._sinks[stream]:
            sink(data)
