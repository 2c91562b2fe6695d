"""Runs one command, and stays as the ancestor of all that it starts until that has ended."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import struct
import termios
import time

from .home import Home
from .host import (
    adopt_orphans,
    hear_signals,
    kill_descendants,
    login_environment,
    signal_descendants,
)
from .pump import Pump
from .wire import PIECE_SIZE, WINDOW, raw
from .worker import Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KILL_AFTER_SECONDS = 2.0
# How long after a command's end its children may still add to its output.
_GRACE_SECONDS = 0.3
_TICK_SECONDS = 0.05


def serve_command(line: Line, home: Home) -> None:
    try:
        _Runner(line, home).serve()
    except BaseException:
        kill_descendants()
        raise


class _Runner:
    def __init__(self, line: Line, home: Home) -> None:
        self._line = line
        self._root = home.root
        self._pid = 0
        self._status: int | None = None
        self._is_spawned = False
        self._terminal: int | None = None
        self._deadline: float | None = None
        self._pump = Pump(
            line,
            {
                "run": self._start,
                "stop": self._stop,
                "kill": kill_descendants,
                "signal": self._send_signal,
                "resize": self._resize,
            },
        )
        # A command's `kill $PPID` must not reach us.
        signal.pthread_sigmask(signal.SIG_SETMASK, set(signal.Signals) - {signal.SIGCHLD})
        adopt_orphans()
        self._deaths = hear_signals(signal.SIGCHLD)

    def serve(self) -> None:
        pump = self._pump
        while not self._pid:
            pump.turn()
        while self._reap() and self._status is None:
            if self._deadline and time.monotonic() > self._deadline:
                kill_descendants()
            pump.turn(self._deadline and _TICK_SECONDS, self._deaths)
        self._end_input()
        self._line.send("exited", self._status)
        while self._is_spawned and not self._deadline and (self._reap() or pump.readers):
            pump.turn(None, self._deaths)
        if self._deadline:
            kill_descendants()
        self._drain()
        self._line.send("done")
        pump.is_muted = True
        while self._reap():
            pump.turn(None, self._deaths)

    def _start(self, job: dict[str, Any]) -> None:
        pump, self._is_spawned = self._pump, job["is_spawned"]
        if job["terminal"]:
            self._terminal, theirs = os.openpty()
            self._resize(*job["terminal"])
            streams = [theirs] * 3
            pump.feeder, pump.readers[os.dup(self._terminal)] = os.dup(self._terminal), 1
            pump.end_input = self._type_end_of_file
        else:
            stdin, pump.feeder = os.pipe()
            pump.end_input, streams = self._end_input, [stdin]
            for stream in (1, 2):
                reader, writer = os.pipe()
                pump.readers[reader] = stream
                streams.append(writer)
        for descriptor in (pump.feeder, *pump.readers):
            os.set_blocking(descriptor, False)
        # It closes at the exec, after which signals reach the command itself.
        gate, gate_writer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            _become(job, self._root, streams)
        for descriptor in {gate_writer, *streams}:
            os.close(descriptor)
        os.read(gate, 1)
        os.close(gate)

    def _drain(self) -> None:
        pump = self._pump
        # What the pipes hold now is the command's own, however long it takes to send.
        for reader in list(pump.readers):
            for _ in range(WINDOW // PIECE_SIZE):
                if not pump.collect(reader):
                    break
        pump.room = {stream: max(room, 0) + WINDOW for stream, room in pump.room.items()}
        deadline = time.monotonic() + _GRACE_SECONDS
        while pump.readers and time.monotonic() < deadline:
            pump.turn(_TICK_SECONDS)

    def _stop(self) -> None:
        signal_descendants(signal.SIGTERM)
        self._deadline = time.monotonic() + _KILL_AFTER_SECONDS

    def _send_signal(self, name: str | int) -> None:
        try:
            if self._status is None:
                os.kill(self._pid, signal.Signals[name] if isinstance(name, str) else name)
        except (KeyError, OSError):
            pass

    def _resize(self, rows: int, columns: int) -> None:
        if self._terminal is not None:
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _type_end_of_file(self) -> None:
        if self._terminal is not None:
            self._pump.type(termios.tcgetattr(self._terminal)[6][termios.VEOF])

    def _end_input(self) -> None:
        if self._pump.feeder is not None:
            os.close(self._pump.feeder)
        self._pump.feeder = None

    def _reap(self) -> bool:
        """Returns whether a child is left."""
        try:
            os.read(self._deaths, 1 << 16)
        except BlockingIOError:
            pass
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self._pid and self._status is None:
                is_killed = os.WIFSIGNALED(status)
                self._status = -os.WTERMSIG(status) if is_killed else os.WEXITSTATUS(status)


def _become(job: dict[str, Any], root: bytes, streams: list[int]) -> None:
    """Never returns."""
    status = 126
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        if job["terminal"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.set_wakeup_fd(-1)
        for number in set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        folder = (root + b"/" + raw(job["folder"])).rstrip(b"/")
        environment = {**login_environment(), b"PWD": folder}
        for name in job["unset"]:
            environment.pop(raw(name), None)
        environment.update((raw(name), raw(value)) for name, value in job["environment"].items())
        os.chdir(folder)
        _execute(list(map(raw, job["argv"])), environment)
    except OSError as error:
        status = 127 if error.errno == errno.ENOENT else 126
        cause = "command not found" if status == 127 else error.strerror
        os.write(2, raw(job["argv"][0]) + f": {cause}\n".encode())
    finally:
        os._exit(status)


def _execute(argv: list[bytes], environment: dict[bytes, bytes]) -> None:
    """As a shell looks for a program. Returns only by raising."""
    search = environment.get(b"PATH", b"/usr/local/bin:/usr/bin:/bin").split(b":")
    failure = OSError(errno.ENOENT, "")
    for path in [argv[0]] if b"/" in argv[0] else [os.path.join(f, argv[0]) for f in search]:
        if not (argv[0] and os.path.lexists(path)):
            continue
        try:
            os.execve(path, argv, environment)
        except OSError as error:
            failure = error
        if failure.errno == errno.ENOEXEC:
            with open(path, "rb") as file:
                if b"\0" not in file.readline(128):
                    os.execve(b"/bin/sh", [b"/bin/sh", path, *argv[1:]], environment)
    raise failure
