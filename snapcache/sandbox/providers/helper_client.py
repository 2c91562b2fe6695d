"""The caller's side of the helper process that runs a sandbox's commands."""

from __future__ import annotations

import os
import select
import socket
import time
from contextlib import ExitStack, suppress

from snapcache.sandbox.helper.interpreter import end_writing, socket_pair, start_python
from snapcache.sandbox.helper.requests import DISCARD, RUN, payload_from, send_payload, send_request
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.paths import join

_POLL_MILLISECONDS = 20
_READ_SIZE = 1 << 20
# How long after a command's end its children may still add to its output.
_GRACE_SECONDS = 0.3


class Helper:
    """Without a `control` socket to one that runs already, it starts a helper process."""

    def __init__(self, control: socket.socket | None = None) -> None:
        self._process = None
        if control is None:
            self._process, control = start_python("snapcache.sandbox.helper.command_server")
        self._control = control

    def run(self, command: Command, root: bytes) -> int:
        with ExitStack() as ours:
            with ExitStack() as passed:
                line, their_line = socket_pair()
                ours.enter_context(line)
                passed.enter_context(their_line)
                # We keep the reading end of stdin too, so that feeding it never raises SIGPIPE.
                stdin, feeder = os.pipe()
                ours.callback(os.close, stdin)
                traffic = _Traffic(command, feeder)
                ours.callback(traffic.close)
                theirs = [their_line.fileno(), stdin]
                for stream in (1, 2):
                    reader, writer = os.pipe()
                    traffic.listen(reader, stream)
                    passed.callback(os.close, writer)
                    theirs.append(writer)
                send_request(self._control, RUN, theirs)
            ours.callback(end_writing, line)
            job = (root, list(command.argv), join(root, command.folder), dict(command.environment))
            send_payload(line.fileno(), job)
            traffic.pump_until_answer(line)
            status: int = payload_from(line.fileno())
            for reader in traffic.finish():
                send_request(self._control, DISCARD, [reader])
            return status

    def close(self) -> None:
        end_writing(self._control)
        if self._process:
            self._process.wait()
        self._control.close()


class _Traffic:
    """Feeds one command's input, and collects its output."""

    def __init__(self, command: Command, feeder: int) -> None:
        self._command = command
        self._input = memoryview(command.stdin)
        self._streams = {feeder: 0}
        self._poll = select.poll()
        os.set_blocking(feeder, False)
        self._poll.register(feeder, select.POLLOUT)

    def listen(self, reader: int, stream: int) -> None:
        self._streams[reader] = stream
        self._poll.register(reader, select.POLLIN)

    def pump_until_answer(self, line: socket.socket) -> None:
        self._poll.register(line, select.POLLIN)
        while not self._pump():
            if self._command.should_stop():
                end_writing(line)
        self._poll.unregister(line)

    def finish(self) -> list[int]:
        """Returns the pipes that a process in the background still holds."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._readers() and time.monotonic() < deadline:
            self._pump()
        return self._readers()

    def close(self) -> None:
        while self._streams:
            os.close(self._streams.popitem()[0])

    def _readers(self) -> list[int]:
        return [descriptor for descriptor, stream in self._streams.items() if stream]

    def _pump(self) -> bool:
        """Returns whether anything but a stream is ready."""
        is_answered = False
        for descriptor, _ in self._poll.poll(_POLL_MILLISECONDS):
            stream = self._streams.get(descriptor)
            if stream is None:
                is_answered = True
            elif not (self._collect(descriptor, stream) if stream else self._feed(descriptor)):
                self._poll.unregister(descriptor)
                del self._streams[descriptor]
                os.close(descriptor)
        return is_answered

    def _collect(self, reader: int, stream: int) -> bool:
        # One read empties even a pipe that the command has enlarged.
        data = os.read(reader, _READ_SIZE)
        self._command.emit(stream, data)
        return bool(data)

    def _feed(self, feeder: int) -> bool:
        with suppress(BlockingIOError):
            self._input = self._input[os.write(feeder, self._input) :]
        return bool(self._input)
