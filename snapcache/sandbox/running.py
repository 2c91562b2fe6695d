"""One command of a sandbox: picks what runs it, and knows whether and why it must stop."""

from __future__ import annotations

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

from snapcache.errors import UsageError
from snapcache.sandbox import commands
from snapcache.sandbox.commands import CommandLine, Variables
from snapcache.sandbox.errors import (
    CommandCancelledError,
    CommandStoppedError,
    CommandTimeoutError,
    FallbackWarning,
    own_failures,
)
from snapcache.sandbox.opening import create_instance
from snapcache.sandbox.providers.contents import copy_paths, temporary_copy
from snapcache.sandbox.providers.instance import Instance, native_refusal
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.paths import StrPath
from snapcache.sandbox.providers.request import Request, Session
from snapcache.sandbox.results import ExecResult
from snapcache.sandbox.threads import in_thread
from snapcache.wasm.errors import CancelledError, WasmTimeoutError

MAX_OUTPUT = 256 << 20
# The status of a command that was stopped, where it has none of its own.
STOPPED = -signal.SIGKILL
_POLL_SECONDS = 0.02


class Run:
    """Call `prepare`, and then `result` or `perform`."""

    def __init__(
        self,
        instance: Instance,
        command: CommandLine,
        timeout: float | None,
        cancel: threading.Event | None,
        fallback: str | None,
    ) -> None:
        self._began = time.monotonic()
        self._argv = commands.argv_of(command)
        commands.check_timeout(timeout)
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise UsageError(f"`cancel` must be a threading.Event, not {cancel!r:.80}")
        self.instance = instance
        self._is_wasm = commands.is_wasm(self._argv)
        self._is_own = self._is_wasm or instance.traits.native_commands or instance.has_shell
        self._fallback = None if self._is_own else fallback
        self._timeout = timeout
        self._cancel = cancel
        self._deadline: float | None = None
        self._stopped: CommandStoppedError | None = None
        self._output: dict[int, list[bytes]] = {1: [], 2: []}
        self._size = 0
        self.cached: tuple[Any, str] = (None, "")

    @property
    def is_interactive(self) -> bool:
        return self.instance.traits.interactive and not self._is_wasm and not self._fallback

    @property
    def where(self) -> str:
        return "a wasm program" if self._is_wasm else f"a command on {self.instance.backend}"

    def prepare(
        self, cwd: StrPath, base: bytes, env: Variables | None, stdin: bytes | str, *, cache: bool
    ) -> None:
        """Raises what can be known before it starts."""
        instance, self._env = self.instance, env
        with instance.in_use():
            folder = commands.folder_at(instance, cwd, base)
        given = commands.environment_with({}, env)
        instance.given_variables.update(given.items())
        self._request = Request(
            argv=self._argv,
            folder=folder,
            environment=given if self._is_wasm else self._environment(instance, folder),
            unset=[os.fsencode(name) for name, value in (env or {}).items() if value is None],
            stdin=commands.input_of(stdin),
            emit=self._collect,
            should_stop=self.should_stop,
            on_cached=self._note_cached if cache else None,
        )
        if cache:
            self.cached = ("uncached", f"{self.where} can't be cached")
        if self.should_stop():
            self._raise_if_stopped()
        if self._fallback:
            program = os.fsdecode(self._argv[0])
            text = f"{instance.backend} can't run {program}, so {self._fallback} runs it"
            warnings.warn(text, FallbackWarning, stacklevel=4)

    def check_can_run(self) -> None:
        if not self._is_own and not self._fallback:
            raise native_refusal(self.instance, self._argv)

    def result(self) -> ExecResult:
        status = self._perform(self._request)
        self._raise_if_stopped()
        return ExecResult(
            exit_code=status,
            stdout=b"".join(self._output[1]),
            stderr=b"".join(self._output[2]),
            seconds=time.monotonic() - self._began,
            backend=self._fallback or self.instance.backend,
            outcome=self.cached[0],
            reason=self.cached[1],
        )

    def perform(self, emit: Callable[[int, bytes], None], session: Session) -> int:
        live = session if self.is_interactive else None
        return self._perform(replace(self._request, emit=emit, session=live))

    def stop(self) -> None:
        self._stopped = self._stopped or CommandCancelledError("the command was cancelled")

    def note_exit(self) -> None:
        """What it has left running is under no timeout."""
        self._deadline = None

    def should_stop(self) -> bool:
        if self._stopped:
            return True
        if self.instance.is_closed or (self._cancel and self._cancel.is_set()):
            self.stop()
        elif (deadline := self._deadline) and time.monotonic() >= deadline:
            self._time_out()
        return self._stopped is not None

    def _perform(self, request: Request) -> int:
        with self.instance.in_use(writes=True):
            if self._fallback:
                return self._elsewhere(self._fallback, request)
            return self._wasm(request) if self._is_wasm else self._native(self.instance, request)

    def _native(self, instance: Instance, request: Request) -> int:
        if self.should_stop():
            return STOPPED
        if self._timeout:
            self._deadline = time.monotonic() + self._timeout
        if instance.traits.cancels:
            return instance.run(request)
        # It goes on until it ends, or the sandbox does.
        running: Future[int] = in_thread(lambda: instance.run(request))
        while not wait([running], _POLL_SECONDS).done:
            if self.should_stop():
                return STOPPED
        return running.result()

    def _wasm(self, request: Request) -> int:
        from snapcache.sandbox.programs import run_wasm_command

        try:
            return run_wasm_command(self.instance, request, self._timeout)
        except WasmTimeoutError:
            self._time_out()
        except CancelledError:
            pass
        return STOPPED

    def _elsewhere(self, backend: str, request: Request) -> int:
        """On a copy of the files, whose changes are then taken back."""
        storage, places = self.instance.storage, self.instance.places
        with own_failures(), temporary_copy(storage, places) as folder:
            origin = Origin(folder, has_private_network=self.instance.has_private_network)
            other = create_instance(places, backend, None, origin)
            try:
                environment = self._environment(other, request.folder)
                status = self._native(other, replace(request, environment=environment))
                copy_paths((path for _, path in other.changes()), other.storage, storage)
            finally:
                other.close(keep=False)
        return status

    def _environment(self, instance: Instance, folder: bytes) -> dict[bytes, bytes]:
        base = os.environb.copy() if instance.traits.inherits_host_env else {}
        base[b"PWD"] = os.path.join(instance.root, folder) if folder else instance.root
        return commands.environment_with(base, self._env)

    def _collect(self, stream: int, data: bytes) -> None:
        self._size += len(data)
        if self._size <= MAX_OUTPUT:
            self._output[stream].append(data)
        elif not self._stopped:
            self._stopped = CommandStoppedError(
                f"the command wrote more than {MAX_OUTPUT >> 20} MiB of output; "
                "send it to a file, or read it as it comes with `spawn`"
            )

    def _note_cached(self, outcome: str, reason: str) -> None:
        self.cached = outcome, reason

    def _raise_if_stopped(self) -> None:
        if error := self._stopped:
            error.stdout, error.stderr = b"".join(self._output[1]), b"".join(self._output[2])
            raise error

    def _time_out(self) -> None:
        self._stopped = CommandTimeoutError(
            f"the command was stopped after {self._timeout:g} s; raise `timeout` to give it longer"
        )
