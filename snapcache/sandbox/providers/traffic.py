"""The streams of one command that a helper runs, from the caller's side."""

from __future__ import annotations

import errno
import os
import select
import signal
import socket
import tempfile
import termios
import threading
from contextlib import ExitStack, suppress

from snapcache.sandbox.helper.requests import KILL
from snapcache.sandbox.providers.paths import failure
from snapcache.sandbox.providers.request import Request

_POLL_MILLISECONDS = 20
# One read empties even a pipe that the command has enlarged.
_READ_SIZE = 1 << 20


class Traffic:
    """Feeds its input and collects its output. For a spawned command it is also the controls."""

    def __init__(self, request: Request, line: socket.socket) -> None:
        self._request = request
        self._line = line
        self._input = memoryview(request.stdin)
        self._is_input_open = bool(request.session and request.session.has_open_input)
        self._is_within_line = False
        self._feeder: int | None = None
        self._terminal: int | None = None
        self.readers: dict[int, int] = {}
        self._held = ExitStack()
        # Other threads use the controls, and a closed descriptor's number may name another file.
        self._lock = threading.RLock()
        self._is_closed = False

    def open(self, passed: ExitStack) -> list[int]:
        """Returns the command's three streams, which `passed` will close."""

        def given(descriptor: int) -> int:
            passed.callback(os.close, descriptor)
            return descriptor

        if (session := self._request.session) and session.terminal:
            self._terminal, theirs = os.openpty()
            self._held.callback(os.close, self._terminal)
            streams = [given(theirs)] * 3
            self.readers[os.dup(self._terminal)] = 1
            self._feeder = os.dup(self._terminal)
            self.resize(*session.terminal)
            if not self._is_input_open:
                self._note_typed(self._request.stdin)
                self._type_end()
        else:
            streams = [given(self._open_input())]
            for stream in (1, 2):
                reader, writer = os.pipe()
                self.readers[reader] = stream
                streams.append(given(writer))
        if self._feeder is not None:
            os.set_blocking(self._feeder, False)
            self._feed()
        return streams

    def pump(self, *, hears_line: bool, is_last: bool = False) -> bool:
        """Waits a moment at most. Returns whether the line has something to say."""
        sources, session = select.poll(), self._request.session
        for reader, stream in self.readers.items():
            if is_last or not session or session.has_room(stream):
                sources.register(reader, select.POLLIN)
        if self._input and self._feeder is not None:
            sources.register(self._feeder, select.POLLOUT)
        if hears_line:
            sources.register(self._line, select.POLLIN)
        is_answered = False
        for source, _ in sources.poll(_POLL_MILLISECONDS):
            if source in self.readers:
                self._collect(source)
            elif source == self._line.fileno():
                is_answered = True
            else:
                self._feed()
        return is_answered

    def close_input(self) -> None:
        with self._lock:
            if self._feeder is not None:
                os.close(self._feeder)
            self._feeder = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.close_input()
            while self.readers:
                os.close(self.readers.popitem()[0])
            self._held.close()

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        self._note_typed(data)
        while rest:
            room = select.poll()
            with self._lock:
                if self._feeder is None:
                    raise failure(errno.EPIPE)
                room.register(self._feeder, select.POLLOUT)
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._feeder, rest) :]
            if rest:
                room.poll(_POLL_MILLISECONDS)

    def end_input(self) -> None:
        with self._lock:
            if self._terminal is not None and self._feeder is not None:
                self._type_end()
            self._is_input_open = False
            self._feed()

    def send_signal(self, number: int) -> None:
        self._order(bytes([number]))

    def kill(self) -> None:
        self._order(KILL)

    def resize(self, rows: int, columns: int) -> None:
        with self._lock:
            if self._terminal is not None and not self._is_closed:
                termios.tcsetwinsize(self._terminal, (rows, columns))

    def _note_typed(self, data: bytes) -> None:
        self._is_within_line = data[-1:] not in b"\r\n" if data else self._is_within_line

    def _type_end(self) -> None:
        """Within a line, the first Ctrl-D only passes that on."""
        assert self._terminal is not None
        key = termios.tcgetattr(self._terminal)[6][termios.VEOF]
        self._input = memoryview(bytes(self._input) + key * (1 + self._is_within_line))

    def _open_input(self) -> int:
        if self._request.on_cached and not self._input:
            return os.open(os.devnull, os.O_RDONLY)
        if self._request.on_cached:
            # A run that reads a pipe can't be stored.
            with tempfile.TemporaryFile() as file:
                file.write(self._input)
                file.seek(0)
                return os.dup(file.fileno())
        reader, self._feeder = os.pipe()
        if signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN:
            return reader
        # We keep the reading end too, so that feeding it never kills the caller.
        self._held.callback(os.close, reader)
        return os.dup(reader)

    def _order(self, order: bytes) -> None:
        with self._lock, suppress(OSError):
            if not self._is_closed:
                self._line.send(order, socket.MSG_NOSIGNAL)

    def _collect(self, reader: int) -> None:
        try:
            data = os.read(reader, _READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""  # a terminal that nobody has open gives EIO
        if data:
            self._request.emit(self.readers[reader], data)
        else:
            del self.readers[reader]
            os.close(reader)

    def _feed(self) -> None:
        with self._lock:
            if self._input and self._feeder is not None:
                try:
                    self._input = self._input[os.write(self._feeder, self._input) :]
                except BlockingIOError:
                    pass
                except BrokenPipeError:
                    self._input = memoryview(b"")
            if not self._input and not self._is_input_open:
                self.close_input()
