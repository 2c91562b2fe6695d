"""The streams of a command or of a connection on the far side, with bounded buffers."""

from __future__ import annotations

import errno
import signal
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty

from snapcache.errors import SnapcacheError
from snapcache.sandbox.helper.interpreter import end_writing, socket_pair
from snapcache.sandbox.providers.paths import failure
from snapcache.sandbox.providers.remote.agent.wire import PIECE_SIZE, WINDOW, text
from snapcache.sandbox.providers.remote.link import Channel, Link, Message
from snapcache.sandbox.providers.request import Request

_POLL_SECONDS = 0.02
# How long a far side may take to end a command, before we stop waiting for it.
_STOP_SECONDS = 30


class Streams(Channel):
    """For a spawned command it is also the controls."""

    def __init__(self, link: Link, number: int) -> None:
        super().__init__(link, number)
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        self._input = memoryview(b"")
        self._room = WINDOW
        self._is_input_ending = False
        self._has_ended = False
        self._taken = {1: 0, 2: 0}

    def deliver(self, message: Message) -> None:
        with self._changed:
            if message[0][0] == "taken":
                self._room += message[0][1]
                self._feed()
            else:
                self._has_ended |= message[0][0] in ("exited", "closed")
                super().deliver(message)
            self._changed.notify_all()

    def begin_input(self, data: bytes) -> None:
        """Without waiting."""
        with self._changed:
            self._input = memoryview(data)
            self._feed()

    def write(self, data: bytes) -> None:
        with self._writing, self._changed:
            self._changed.wait_for(lambda: not self._input or self._has_ended)
            if not (self._has_ended or self._is_input_ending):
                self.begin_input(bytes(data))
                self._changed.wait_for(lambda: not self._input or self._has_ended)
                if not self._input:
                    return
            raise failure(errno.EPIPE)

    def end_input(self) -> None:
        with self._changed:
            if not self._is_input_ending:
                self._is_input_ending = True
                if not self._input:
                    self.send("end_input")

    def make_room(self, stream: int, size: int) -> None:
        """Call when that much output has been passed on."""
        self._taken[stream] += size
        if self._taken[stream] >= PIECE_SIZE:
            self.send("room", stream, self._taken[stream])
            self._taken[stream] = 0

    def send_signal(self, number: int) -> None:
        """By its name, as numbers differ between systems."""
        self.send(
            "signal", {int(known): known.name for known in signal.Signals}.get(number, number)
        )

    def kill(self) -> None:
        self.send("kill")

    def resize(self, rows: int, columns: int) -> None:
        self.send("resize", rows, columns)

    def _feed(self) -> None:
        while self._input and self._room > 0:
            size = min(len(self._input), self._room, PIECE_SIZE)
            self.send("input", body=bytes(self._input[:size]))
            self._input, self._room = self._input[size:], self._room - size
            if self._is_input_ending and not self._input:
                self.send("end_input")


def run_command(link: Link, request: Request) -> int:
    session, streams = request.session, link.open("command", Streams)
    job = {
        "argv": list(map(text, request.argv)),
        "folder": text(request.folder),
        "environment": {text(name): text(value) for name, value in request.environment.items()},
        "unset": list(map(text, request.unset)),
        "terminal": session and session.terminal,
        "is_spawned": bool(session),
    }
    try:
        streams.send("run", job)
        streams.begin_input(request.stdin)
        if not (session and session.has_open_input):
            streams.end_input()
        streams.flush()
        if session:
            session.started(streams)
        status = _follow(streams, request)
    except BaseException:
        streams.drop()
        raise
    # Not dropped: its worker stays with what the command has left in the background.
    link.forget(streams)
    return status


def _follow(streams: Streams, request: Request) -> int:
    session, status, is_done = request.session, 0, False
    held: dict[int, deque[bytes]] = {1: deque(), 2: deque()}
    deadline = None
    while not is_done or (any(held.values()) and not deadline):
        try:
            if is_done:
                time.sleep(_POLL_SECONDS)
                raise Empty
            words, body = streams.receive(_POLL_SECONDS)
        except Empty:
            words, body = [""], b""
        except OSError as error:
            place = streams.link.carrier.place
            raise SnapcacheError(f"{place} can't start a process: {error.strerror}") from None
        if words[0] == "output" and body:
            held[words[1]].append(body)
        for stream, pieces in held.items():
            while pieces and (not session or session.has_room(stream)):
                streams.make_room(stream, len(pieces[0]))
                request.emit(stream, pieces.popleft())
        if words[0] == "exited":
            status = int(words[1])
            if session:
                session.exited(status)
        is_done |= words[0] == "done"
        if not deadline and request.should_stop():
            deadline = time.monotonic() + _STOP_SECONDS
            streams.send("stop")
        elif deadline and not is_done and time.monotonic() > deadline:
            streams.drop()
            return -signal.SIGKILL
    return status


class Tunnel:
    """`socket` is the caller's to close. Raises OSError if nothing listens on that port."""

    def __init__(self, link: Link, port: int) -> None:
        self._streams = link.open("tunnel", Streams)
        try:
            self._streams.call("connect", port)
            self.socket, self._end = socket_pair()
        except BaseException:
            self._streams.drop()
            raise
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._break()
        self._thread.join()

    def _carry(self) -> None:
        sender = threading.Thread(target=self._send, daemon=True)
        sender.start()
        try:
            while data := self._streams.receive()[1]:
                self._end.sendall(data, socket.MSG_NOSIGNAL)
                self._streams.make_room(1, len(data))
            end_writing(self._end)
            # Its worker closes the channel once all that we send is through.
            self._streams.receive()
        except (OSError, SnapcacheError):
            pass
        finally:
            self._break()
            sender.join()
            self._end.close()

    def _send(self) -> None:
        with suppress(OSError):
            while data := self._end.recv(PIECE_SIZE):
                self._streams.write(data)
        self._streams.end_input()

    def _break(self) -> None:
        self._streams.drop()
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)
