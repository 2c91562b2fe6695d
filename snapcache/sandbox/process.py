"""A command that runs while its caller goes on."""

from __future__ import annotations

import errno
import signal
import threading
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import Self

from snapcache.errors import UnavailableError, UsageError
from snapcache.sandbox.commands import input_of
from snapcache.sandbox.errors import WaitTimeoutError
from snapcache.sandbox.providers.paths import failure
from snapcache.sandbox.providers.request import Controls, Session
from snapcache.sandbox.running import STOPPED, Run
from snapcache.sandbox.streams import Output
from snapcache.sandbox.threads import in_thread

_TERMINAL = (24, 80)
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGKILL)


class Input:
    """A spawned command's stdin. Nothing is buffered."""

    def __init__(self, controls: Future[Controls | None], refusal: Exception | None) -> None:
        self._controls = controls
        self._refusal = refusal
        self._lock = threading.Lock()

    def write(self, data: bytes | str) -> int:
        """Waits while the command reads too slowly. Raises BrokenPipeError once it has ended."""
        content = input_of(bytes(data) if isinstance(data, bytearray | memoryview) else data)
        if self._refusal:
            raise self._refusal
        with self._lock:
            if not (controls := self._controls.result()):
                raise failure(errno.EPIPE)
            controls.write(content)
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        """On a terminal, this types Ctrl-D."""
        if not self._refusal:
            self._refusal = UsageError("the command's stdin was closed; spawn another")
            if controls := self._controls.result():
                controls.end_input()


class Process:
    """Get one from `Sandbox.spawn`. The end of a `with` block kills it. Threads may share it."""

    def __init__(self, run: Run, *, wants_input: bool, wants_terminal: bool) -> None:
        run.check_can_run()
        is_cached = run.cached[0] is not None
        if wants_terminal and is_cached:
            raise UsageError("a command on a terminal can't be cached; leave out `pty` or `cache`")
        self._run = run
        if wants_terminal and not run.is_interactive:
            raise self._lacking("have a terminal")
        self._has_terminal = wants_terminal
        self._status: Future[int] = Future()
        self._controls: Future[Controls | None] = Future()
        refusal: Exception | None = None
        if is_cached or not wants_input:
            refusal = UsageError("this command's stdin is closed; leave out `stdin` and `cache`")
        elif not run.is_interactive:
            refusal = self._lacking("be given more input")
        self.stdin = Input(self._controls, refusal)
        self.stdout, self.stderr = Output(), Output()
        self._outputs = {1: self.stdout, 2: self.stderr}
        if wants_terminal:
            self.stderr._end()
        if not run.is_interactive:
            self._controls.set_result(None)
        session = Session(
            terminal=_TERMINAL if wants_terminal else None,
            has_open_input=refusal is None,
            started=self._controls.set_result,
            exited=self._note_exit,
            has_room=lambda stream: self._outputs[stream]._has_room(),
        )
        self._ended = in_thread(lambda: self._follow(session))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def poll(self) -> int | None:
        """As `wait`, but None while it runs."""
        return self._status.result() if self._status.done() else None

    def wait(self, timeout: float | None = None) -> int:
        """The exit code, or minus the signal. After CommandTimeoutError it is still running."""
        check_wait(timeout)
        if not wait([self._status], timeout and min(timeout, threading.TIMEOUT_MAX)).done:
            raise still_running(timeout)
        return self._status.result()

    def send_signal(self, number: int) -> None:
        """To the command alone. Once that has ended, this does nothing."""
        if not isinstance(number, int) or number not in signal.valid_signals():
            raise UsageError(f"{number!r:.80} is no signal; pass one such as signal.SIGTERM")
        if controls := self._controls.result():
            controls.send_signal(number)
        elif number in _ENDING_SIGNALS and self._run.instance.traits.cancels:
            self._run.stop()
        elif not self._status.done():
            raise self._lacking("be sent that signal")

    def kill(self) -> None:
        """End it and all its descendants, and return once they have gone."""
        if controls := self._controls.result():
            controls.kill()
            wait([self._status])
        self._run.stop()
        wait([self._ended])

    def resize(self, rows: int, columns: int) -> None:
        if not self._has_terminal:
            raise UsageError("this command has no terminal; spawn it with pty=True")
        if not all(isinstance(size, int) and 0 < size < 1 << 16 for size in (rows, columns)):
            raise UsageError("`rows` and `columns` must be whole numbers from 1 to 65,535")
        if controls := self._controls.result():
            controls.resize(rows, columns)

    def _follow(self, session: Session) -> None:
        run = self._run
        try:
            self._note_exit(
                run.perform(lambda n, data: self._outputs[n]._add(data, run.should_stop), session)
            )
        except Exception as error:
            with suppress(InvalidStateError):
                if run.instance.is_closed:
                    self._status.set_result(STOPPED)
                else:
                    self._status.set_exception(error)
        finally:
            with suppress(InvalidStateError):
                self._controls.set_result(None)
            for output in self._outputs.values():
                output._end()

    def _note_exit(self, status: int) -> None:
        self._run.note_exit()
        with suppress(InvalidStateError):
            self._status.set_result(status)

    def _lacking(self, what: str) -> UnavailableError:
        return UnavailableError(
            f"{self._run.where} can't {what}; use a native command on an `interactive` backend"
        )


def check_wait(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise UsageError(f"`timeout` must be a number of seconds from 0 up, not {timeout!r}")


def still_running(timeout: float | None) -> WaitTimeoutError:
    return WaitTimeoutError(f"the command still runs after {timeout:g} s; wait again, or kill it")
