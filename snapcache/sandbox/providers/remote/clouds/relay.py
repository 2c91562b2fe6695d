"""The process that holds the SDKs. It is to a cloud what the `ssh` client is to a host.

It outlives a caller that was killed for long enough to stop that caller's machines. And an SDK
has no say in the caller's process: Daytona's refuses to work at exit, or within an event loop.
"""

from __future__ import annotations

import os
import pkgutil
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.sandbox.helper.requests import (
    next_request,
    payload_from,
    send_failure,
    send_payload,
)
from snapcache.sandbox.providers.remote.agent.lines import Decoder, Encoder
from snapcache.sandbox.providers.remote.agent.wire import PIECE_SIZE
from snapcache.sandbox.providers.remote.bootstrap import agent_argv, agent_code
from snapcache.sandbox.providers.remote.carrier import printable
from snapcache.sandbox.providers.remote.clouds.machine import GoneError, Machine
from snapcache_store import locks

_MACHINES = {
    "vercel": "snapcache.sandbox.providers.remote.clouds.vercel_machine:VercelMachine",
    "daytona": "snapcache.sandbox.providers.remote.clouds.daytona_machine:DaytonaMachine",
}
_EXTENSIONS_IN_A_PERIOD = 4
_AGENT_END_SECONDS = 10
_EARLIER_RELAY_SECONDS = 300
_RETRY_PAUSES = (0.2, 1.0)
_LOADING = threading.Lock()


class Job(NamedTuple):
    """For one machine. On its `orders` socket, the caller then says whether to keep it.

    The relay answers with the machine's id or a failure; then with why the stream has ended; and
    last with what went wrong in stopping the machine. With `is_removal` there is one answer.
    """

    about: dict[str, Any]
    home: bytes
    is_named: bool
    is_removal: bool = False


def main() -> None:
    control = socket.socket(fileno=0)
    threads: list[threading.Thread] = []
    while (request := next_request(control))[0]:
        orders, stream = (socket.socket(fileno=descriptor) for descriptor in request[1])
        threads = [*filter(threading.Thread.is_alive, threads)]
        threads.append(threading.Thread(target=_serve, args=(orders, stream)))
        threads[-1].start()
    # Before the interpreter shuts down, and stops the thread pools that an SDK needs.
    for thread in threads:
        thread.join()


def _serve(orders: socket.socket, stream: socket.socket) -> None:
    with orders, stream, ExitStack() as held:
        try:
            job = Job(*payload_from(orders.fileno()))
            _await_earlier_relay(job.home, held)
            machine = _machine(job.about)
            if job.is_removal:
                _remove(machine, job.about["backend"])
                send_payload(orders.fileno(), None)
            else:
                _Relay(machine, job, orders, stream).run()
        except Exception as error:
            with suppress(OSError):
                send_failure(orders.fileno(), error)


def _await_earlier_relay(home: bytes, held: ExitStack) -> None:
    """It may still be stopping the machine, for a caller that was killed."""
    lock = os.open(home + b"/relay.lock", os.O_RDWR | os.O_CREAT, 0o600)
    held.callback(os.close, lock)
    locks.acquire(lock, exclusive=True, patience=_EARLIER_RELAY_SECONDS)


def _machine(about: dict[str, Any]) -> Machine:
    backend = about["backend"]
    try:
        with _LOADING:
            kind: type[Machine] = pkgutil.resolve_name(_MACHINES[backend])
    except ImportError as error:
        raise UnavailableError(
            f"the {backend} backend needs its SDK ({error}); pip install 'snapcache[{backend}]'"
        ) from None
    try:
        with _LOADING:
            return kind(about["options"], about["label"], about["machine"])
    except SnapcacheError:
        raise
    except Exception as error:
        raise SnapcacheError(f"{backend}: {_told(error)}; see {kind.credentials}") from None


def _remove(machine: Machine, backend: str) -> None:
    if trouble := _free(machine, is_kept=False):
        raise SnapcacheError(
            f"the sandbox is still on {backend}: {trouble}; see {machine.credentials}, "
            "and remove it again"
        )


def _free(machine: Machine, *, is_kept: bool) -> str:
    """Returns what went wrong."""
    for pause in (*_RETRY_PAUSES, 0):
        try:
            (machine.stop if is_kept else machine.destroy)()
        except Exception as error:
            trouble = _told(error)
            time.sleep(pause)
        else:
            return ""
    return trouble


def _told(error: Exception) -> str:
    """An SDK may keep what the service said in the cause."""
    said, cause = str(error) or type(error).__name__, str(error.__cause__ or "")
    return printable(said if cause in said else f"{said}: {cause}")


class _Relay:
    def __init__(
        self, machine: Machine, job: Job, orders: socket.socket, stream: socket.socket
    ) -> None:
        self._machine = machine
        self._job = job
        self._orders = orders
        self._stream = stream
        self._is_kept = bool(machine.id)
        self._is_decided = threading.Event()
        self._causes: list[str] = []
        self._unextended = ""

    def run(self) -> None:
        try:
            self._start()
        except Exception as error:
            _free(self._machine, is_kept=self._is_kept)
            raise self._start_failure(error) from None
        threads = [threading.Thread(target=j, daemon=True) for j in (self._receive, self._send)]
        try:
            for thread in threads:
                thread.start()
            self._tell(self._machine.id)
            try:
                self._attend()
            finally:
                self._is_decided.set()
            self._tell("; ".join(filter(None, (*self._causes[:1], self._unextended))))
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)
            if self._is_kept:
                threads[0].join(_AGENT_END_SECONDS)
        finally:
            trouble = _free(self._machine, is_kept=self._is_kept)
        label, seconds = self._machine.label, self._machine.stop_after
        self._tell(trouble and f"{trouble}; {label} stops by itself within {seconds} s")

    def _start(self) -> None:
        machine = self._machine
        if machine.id:
            machine.wake()
        else:
            machine.create(is_persistent=self._job.is_named)
        machine.start_process(agent_argv(machine.options["python"]))
        machine.write(agent_code(is_text=True))

    def _start_failure(self, error: Exception) -> SnapcacheError:
        backend = self._job.about["backend"]
        if isinstance(error, GoneError):
            return SnapcacheError(
                f"{backend} does not know this sandbox; use the credentials that made it, "
                "or remove it"
            )
        return SnapcacheError(
            f"{backend} did not start the sandbox: {_told(error)}; "
            f"see {self._machine.credentials}, and that the option `image` names one with Python"
        )

    def _attend(self) -> None:
        """Until the caller has closed or died, or the stream has ended."""
        source = select.poll()
        source.register(self._orders, select.POLLIN)
        while True:
            if source.poll(self._machine.stop_after * 1000 / _EXTENSIONS_IN_A_PERIOD):
                try:
                    self._is_kept = payload_from(self._orders.fileno())
                except SnapcacheError:
                    return
                continue
            try:
                self._machine.extend()
                self._unextended = ""
            except Exception as error:
                self._unextended = f"its time could not be extended: {_told(error)}"

    def _send(self) -> None:
        encoder = Encoder()
        try:
            while data := self._stream.recv(2 * PIECE_SIZE):
                self._machine.write(encoder.encode(data))
            # A caller that has given the connection up may never close the sandbox.
            self._end("")
            self._is_decided.wait()
            if self._is_kept:
                self._machine.end_input()
        except Exception as error:
            self._end(_told(error))

    def _receive(self) -> None:
        decoder = Decoder()
        try:
            for text in self._machine.output():
                if data := decoder.decode(text):
                    with suppress(OSError):
                        self._stream.sendall(data)
            self._end(printable(decoder.noise) or "its agent has ended")
        except Exception as error:
            self._end(_told(error))

    def _end(self, cause: str) -> None:
        self._causes.append(cause)
        with suppress(OSError):
            self._orders.shutdown(socket.SHUT_RD)

    def _tell(self, answer: str) -> None:
        with suppress(OSError):
            send_payload(self._orders.fileno(), answer)
