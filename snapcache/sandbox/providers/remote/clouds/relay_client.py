"""The caller's side of the relay. Sandboxes share one, since an SDK takes a second to load."""

from __future__ import annotations

import os
import re
import socket
import threading
from contextlib import ExitStack, suppress

from snapcache.errors import SnapcacheError
from snapcache.sandbox.helper.interpreter import end_writing, start_python
from snapcache.sandbox.helper.requests import RUN, payload_from, send_payload, send_request
from snapcache.sandbox.providers.remote.carrier import Carrier, close_in_children, lifeline
from snapcache.sandbox.providers.remote.clouds.relay import Job

# A relay that no sandbox has used for this long ends.
_IDLE_SECONDS = 2.0
_SDK_VARIABLE = re.compile(rb"^(VERCEL|DAYTONA|SSL)_|_PROXY$", re.I)


class _RelayProcess:
    """It has the variables that we had at its start, and with them the credentials."""

    def __init__(self) -> None:
        self._variables = _sdk_variables()
        self._owner = os.getpid()
        self._process, self._control = start_python(Job.__module__)
        close_in_children(self._control)
        self._users = 1
        self._is_ending = False
        self._changed = threading.Condition()
        threading.Thread(target=self._end_when_idle, daemon=True).start()

    def join(self) -> bool:
        """Returns whether it is still the right one to use."""
        if self._owner != os.getpid() or self._variables != _sdk_variables():
            return False
        with self._changed:
            if self._is_ending or self._process.poll() is not None:
                return False
            self._users += 1
            self._changed.notify()
            return True

    def leave(self) -> None:
        with self._changed:
            self._users -= 1
            self._changed.notify()

    def hand_over(self, ends: list[socket.socket]) -> None:
        send_request(self._control, RUN, [end.fileno() for end in ends])

    def _end_when_idle(self) -> None:
        with self._changed:
            while self._changed.wait(None if self._users else _IDLE_SECONDS) or self._users:
                pass
            self._is_ending = True
        end_writing(self._control)
        self._control.close()
        self._process.wait()


def _sdk_variables() -> dict[bytes, bytes]:
    return {name: value for name, value in os.environb.copy().items() if _SDK_VARIABLE.search(name)}


_latest: _RelayProcess | None = None
_choosing = threading.Lock()


def _joined_relay() -> _RelayProcess:
    global _latest
    with _choosing:
        if not (_latest and _latest.join()):
            _latest = _RelayProcess()
        return _latest


class Relayed(Carrier):
    """If it is interrupted while it is made, the relay frees the machine without us."""

    def __init__(self, job: Job) -> None:
        self.place = job.about["backend"]
        self._cause = ""
        self._mutex = threading.Lock()
        with ExitStack() as held:
            relay = _joined_relay()
            held.callback(relay.leave)
            with ExitStack() as passed:
                pairs = []
                for _ in range(2):
                    ours, theirs = lifeline()
                    pairs.append((held.enter_context(ours), passed.enter_context(theirs)))
                (self._orders, _), (self.stream, _) = pairs
                relay.hand_over([theirs for _, theirs in pairs])
            send_payload(self._orders.fileno(), tuple(job))
            self.machine = payload_from(self._orders.fileno())
            self._held = held.pop_all()

    def explain(self) -> str:
        with self._mutex:
            self._cause = self._cause or self._answer() or "it was closed"
            return self._cause

    def keep(self, is_kept: bool) -> None:
        with suppress(OSError):
            send_payload(self._orders.fileno(), is_kept)

    def close(self) -> str:
        with self._held:
            end_writing(self._orders)
            self.explain()
            return self._answer()

    def abandon(self) -> None:
        """After a job that has one answer."""
        self._held.close()

    def _answer(self) -> str:
        try:
            answer: str = payload_from(self._orders.fileno())
        except SnapcacheError:
            return "the process that holds its SDK was killed"
        return answer
