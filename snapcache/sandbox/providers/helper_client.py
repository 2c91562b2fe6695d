"""The caller's side of the helper process that runs a sandbox's commands."""

from __future__ import annotations

import marshal
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from snapcache.places import Places
from snapcache.sandbox.helper.interpreter import end_writing, socket_pair, start_python
from snapcache.sandbox.helper.requests import (
    DISCARD,
    RUN,
    RUN_CACHED,
    SOCKET,
    next_request,
    payload_from,
    send_payload,
    send_request,
)
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.paths import join
from snapcache.sandbox.providers.request import Request, Session, request_of
from snapcache.sandbox.providers.traffic import Traffic

# How long after a command's end its children may still add to its output.
_GRACE_SECONDS = 0.3
_CONNECT_SECONDS = 10


class Helper:
    """`control` is a socket to it. With a `process`, that is ours to wait for."""

    def __init__(
        self, control: socket.socket, process: subprocess.Popen[bytes] | None = None
    ) -> None:
        self._control = control
        self._process = process

    @classmethod
    def start(cls, root: bytes, places: Places, *, has_private_network: bool) -> Helper:
        process, control = start_python("snapcache.sandbox.helper.command_server")
        helper = cls(control, process)
        try:
            send_payload(control.fileno(), (root, variables_for(places), has_private_network))
            payload_from(control.fileno())
        except BaseException:
            helper.close()
            raise
        return helper

    def run(self, command: Command, root: bytes) -> int:
        request = request_of(command)
        session = request.session
        with ExitStack() as ours:
            with ExitStack() as passed:
                line, their_line = socket_pair()
                ours.enter_context(line)
                passed.enter_context(their_line)
                traffic = Traffic(request, line)
                ours.callback(traffic.close)
                theirs = [their_line.fileno(), *traffic.open(passed)]
                if request.on_cached:
                    theirs.append(_outcome_pipe(request.on_cached, ours, passed))
                send_request(self._control, RUN_CACHED if request.on_cached else RUN, theirs)
            ours.callback(end_writing, line)
            folder, has_terminal = join(root, request.folder), bool(session and session.terminal)
            job = (list(request.argv), folder, dict(request.environment), has_terminal)
            send_payload(line.fileno(), job)
            if session:
                session.started(traffic)
            while not traffic.pump(hears_line=True):
                if request.should_stop():
                    end_writing(line)
            status: int = payload_from(line.fileno())
            traffic.close_input()
            if session:
                _follow(request, session, traffic, status)
            else:
                self._finish(traffic)
            return status

    def connect(self, port: int) -> socket.socket:
        return connect_to_loopback(port, self._socket)

    def close(self) -> None:
        end_writing(self._control)
        if self._process:
            self._process.wait()
        self._control.close()

    def _finish(self, traffic: Traffic) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while traffic.readers and time.monotonic() < deadline:
            traffic.pump(hears_line=False)
        # A process in the background still holds them.
        for reader in traffic.readers:
            send_request(self._control, DISCARD, [reader])

    def _socket(self, family: int) -> socket.socket:
        line, theirs = socket_pair()
        with line:
            send_payload(line.fileno(), int(family))
            with theirs:
                send_request(self._control, SOCKET, [theirs.fileno()])
            payload_from(line.fileno())
            return socket.socket(fileno=next_request(line)[1][0])


def connect_to_loopback(port: int, make: Callable[[int], socket.socket]) -> socket.socket:
    """A server that was told `localhost` may listen on either address."""

    def connect(family: int, address: str) -> socket.socket:
        made = make(family)
        try:
            made.settimeout(_CONNECT_SECONDS)
            made.connect((address, port))
        except BaseException:
            made.close()
            raise
        made.settimeout(None)
        return made

    with suppress(ConnectionRefusedError):
        return connect(socket.AF_INET, "127.0.0.1")
    return connect(socket.AF_INET6, "::1")


def variables_for(places: Places) -> dict[bytes, bytes]:
    """The caller's, with SNAPCACHE_DIR made absolute."""
    variables = os.environb.copy()
    if len(places.roots) == 1:
        variables[b"SNAPCACHE_DIR"] = places.roots[0]
    return variables


def _follow(request: Request, session: Session, traffic: Traffic, status: int) -> None:
    """Until its output has ended, and its runner has hung up for want of descendants."""
    session.exited(status)
    has_descendants = True
    while (traffic.readers or has_descendants) and not request.should_stop():
        has_descendants &= not traffic.pump(hears_line=has_descendants)
    traffic.kill()
    deadline = time.monotonic() + _GRACE_SECONDS
    while has_descendants or (traffic.readers and time.monotonic() < deadline):
        has_descendants &= not traffic.pump(hears_line=has_descendants, is_last=True)


def _outcome_pipe(take: Callable[[str, str], None], ours: ExitStack, passed: ExitStack) -> int:
    def read() -> None:
        # A command that was stopped has none.
        with suppress(BlockingIOError, EOFError):
            take(*marshal.loads(os.read(reader, 1 << 16)))

    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    ours.callback(os.close, reader)
    ours.callback(read)
    passed.callback(os.close, writer)
    return writer
