"""The agent's first process. It forks a worker for each channel, and passes their frames on.

It has one thread and never waits for a worker. When its standard input ends, so does every process
of the sandbox, and its files go unless they are to be kept.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
import time

from .commands import serve_command
from .files import serve_files
from .home import Home
from .host import adopt_orphans, enter_private_network, hear_signals, kill_descendants
from .lines import Decoder, Encoder
from .trees import serve_trees
from .tunnels import serve_tunnel
from .wire import (
    GREETING,
    HEARTBEAT_SECONDS,
    HUB,
    PIECE_SIZE,
    WINDOW,
    Splitter,
    frame,
    raw,
    text,
    unframe,
)
from .worker import Line, failure_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORKERS = {
    "files": serve_files,
    "trees": serve_trees,
    "command": serve_command,
    "tunnel": serve_tunnel,
}
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
# A cloud keeps only so much output that nobody has fetched. The caller confirms each PIECE_SIZE.
_UNCONFIRMED_LIMIT = 2 * PIECE_SIZE


def main(is_text: bool) -> None:
    if sys.platform != "linux":
        sys.exit("the far side must run Linux")
    adopt_orphans()
    hub = _Hub(is_text)
    try:
        hub.serve()
    except (EOFError, ConnectionError):
        pass
    finally:
        kill_descendants()
        _reap()
        try:
            if hub.home:
                hub.home.leave()
        except OSError as error:
            sys.exit(f"its files can't be removed: {error}")


class _Worker:
    def __init__(self, channel: int, line: socket.socket) -> None:
        self.channel = channel
        self.line = line
        self.due = bytearray()
        self.splitter = Splitter()


class _Hub:
    def __init__(self, is_text: bool) -> None:
        self.home: Home | None = None
        self._is_text = is_text
        self._encode = Encoder().encode if is_text else bytes
        self._decode = Decoder().decode if is_text else bytes
        self._splitter = Splitter()
        self._workers: dict[int, _Worker] = {}
        self._frames = bytearray(GREETING)
        self._encoded = b""
        self._unconfirmed = 0
        self._signals = hear_signals(signal.SIGCHLD, *_ENDING_SIGNALS)
        for stream in (0, 1):
            os.set_blocking(stream, False)

    def serve(self) -> None:
        beat = time.monotonic()
        while True:
            self._write()
            ready = dict(self._sources().poll(HEARTBEAT_SECONDS * 1000))
            if self._signals in ready:
                if set(os.read(self._signals, 1 << 16)) & set(_ENDING_SIGNALS):
                    return
                _reap()
            for worker in list(self._workers.values()):
                if worker.line.fileno() in ready:
                    self._exchange(worker)
            if 0 in ready:
                self._read()
            # Only a write shows that the caller's machine has gone.
            if time.monotonic() - beat >= HEARTBEAT_SECONDS:
                beat = time.monotonic()
                self._say(HUB, "alive")

    def _sources(self) -> select.poll:
        sources = select.poll()
        sources.register(0, select.POLLIN)
        sources.register(self._signals, select.POLLIN)
        if self._encoded:
            sources.register(1, select.POLLOUT)
        for worker in self._workers.values():
            events = select.POLLIN * (len(self._frames) < WINDOW) | select.POLLOUT * bool(
                worker.due
            )
            if events:
                sources.register(worker.line, events)
        return sources

    def _say(self, channel: int, *words: Any) -> None:
        self._frames += frame(channel, list(words))

    def _write(self) -> None:
        while True:
            if not self._encoded:
                size = min(len(self._frames), PIECE_SIZE)
                if self._is_text:
                    size = min(size, _UNCONFIRMED_LIMIT - self._unconfirmed)
                if size <= 0:
                    return
                self._encoded = self._encode(bytes(self._frames[:size]))
                self._unconfirmed += size
                del self._frames[:size]
            try:
                self._encoded = self._encoded[os.write(1, self._encoded) :]
            except BlockingIOError:
                return

    def _read(self) -> None:
        data = os.read(0, PIECE_SIZE)
        if not data:
            raise EOFError
        for channel, whole in self._splitter.feed(self._decode(data)):
            if channel == HUB:
                self._obey(*unframe(whole)[0])
            elif channel in self._workers:
                self._workers[channel].due += whole

    def _exchange(self, worker: _Worker) -> None:
        try:
            if worker.due:
                del worker.due[: worker.line.send(worker.due)]
        except BlockingIOError:
            pass
        except ConnectionError:
            worker.due.clear()  # its last words are still to be read
        try:
            data = worker.line.recv(PIECE_SIZE)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        for _, whole in worker.splitter.feed(data):
            self._frames += whole
        if not data:
            self._workers.pop(worker.channel).line.close()
            self._say(worker.channel, "closed")

    def _obey(self, verb: str, *words: Any) -> None:
        if verb == "confirm":
            self._unconfirmed -= words[0]
        elif verb == "start":
            self._start(*words)
        elif verb == "drop":
            if words[0] in self._workers:
                self._workers.pop(words[0]).line.close()
        else:
            self._answer(verb, *words)

    def _answer(self, verb: str, *words: Any) -> None:
        try:
            if verb in ("create", "wake", "take"):
                self.home = Home(raw(words[0]), raw(words[1]))
                getattr(self.home, verb)()
            assert self.home
            if verb == "keep":
                self.home.keep(words[0])
            elif verb == "isolate":
                enter_private_network()
            self._say(HUB, "ok", text(self.home.root))
        except OSError as error:
            self._say(HUB, *failure_words(error))

    def _start(self, channel: int, kind: str) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                if not os.fork():
                    self._work(kind, channel, theirs.detach())
        except OSError as error:
            self._say(channel, *failure_words(error))
            return
        ours.setblocking(False)
        self._workers[channel] = _Worker(channel, ours)

    def _work(self, kind: str, channel: int, line: int) -> None:
        """Never returns. It keeps none of the hub's descriptors but stderr."""
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            with open(os.devnull, "r+b") as null:
                os.dup2(null.fileno(), 0)
                os.dup2(null.fileno(), 1)
            os.dup2(line, 3, inheritable=False)
            os.closerange(4, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            assert self.home
            _WORKERS[kind](Line(channel, socket.socket(fileno=3)), self.home)
        except (EOFError, ConnectionError):
            pass
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)


def _reap() -> None:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass
