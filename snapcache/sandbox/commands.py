"""A sandbox's `exec`: checks the request, picks what runs it, and says how it ended."""

from __future__ import annotations

import errno
import os
import stat
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from snapcache.errors import UsageError
from snapcache.sandbox.errors import (
    CommandCancelledError,
    CommandStoppedError,
    CommandTimeoutError,
    own_failures,
)
from snapcache.sandbox.opening import create_instance
from snapcache.sandbox.providers.contents import copy_paths, temporary_copy
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.paths import StrPath, encoded, failure, join, normalise, resolve
from snapcache.wasm.errors import CancelledError, WasmTimeoutError

CommandLine = str | Sequence[StrPath]
Variables = Mapping[str, str | None]

MAX_OUTPUT = 256 << 20
_WASM_SUFFIXES = (b".wasm", b".wat")


def argv_of(command: CommandLine) -> list[bytes]:
    if not isinstance(command, Sequence) or isinstance(command, bytes) or not command:
        raise UsageError("a command is a shell line, or a list of a program and its arguments")
    words = ("sh", "-c", command) if isinstance(command, str) else command
    return [encoded(word, "a word of a command") for word in words]


def is_wasm(argv: Sequence[bytes]) -> bool:
    return argv[0].endswith(_WASM_SUFFIXES)


def environment_with(base: Mapping[bytes, bytes], changes: Variables | None) -> dict[bytes, bytes]:
    environment = dict(base)
    for name, value in (changes or {}).items():
        key = encoded(name, "a variable's name")
        if not key or b"=" in key:
            raise UsageError(f"{name!r} can't be the name of a variable")
        if value is None:
            environment.pop(key, None)
        else:
            environment[key] = encoded(value, f"the value of {name}")
    return environment


def input_of(stdin: bytes | str) -> bytes:
    if not isinstance(stdin, bytes | str):
        raise UsageError(f"`stdin` must be bytes or text, not {type(stdin).__name__}")
    return stdin.encode() if isinstance(stdin, str) else stdin


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"`timeout` must be more than 0 seconds, not {timeout!r}")


def folder_at(instance: Instance, path: StrPath, cwd: bytes) -> bytes:
    try:
        folder = resolve(instance.storage, instance.root, normalise(path, cwd), follow=True)
        if not stat.S_ISDIR(instance.storage.lstat(folder).st_mode):
            raise failure(errno.ENOTDIR)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    return folder


class Run:
    """One command: collects its output, and knows whether and why it must stop."""

    def __init__(
        self, instance: Instance, timeout: float | None, cancel: threading.Event | None
    ) -> None:
        check_timeout(timeout)
        self.output: dict[int, list[bytes]] = {1: [], 2: []}
        self._instance = instance
        self._timeout = timeout
        self._cancel = cancel
        self._deadline: float | None = None
        self._size = 0
        self._stopped: CommandStoppedError | None = None

    def emit(self, stream: int, data: bytes) -> None:
        self._size += len(data)
        if self._size <= MAX_OUTPUT:
            self.output[stream].append(data)
        elif not self._stopped:
            self._stopped = CommandStoppedError(
                f"the command wrote more than {MAX_OUTPUT >> 20} MiB of output; "
                "send it to a file, and read that in ranges"
            )

    def should_stop(self) -> bool:
        if self._stopped:
            return True
        if self._instance.is_closed or (self._cancel and self._cancel.is_set()):
            self._stopped = CommandCancelledError("the command was cancelled")
        elif self._deadline and time.monotonic() >= self._deadline:
            self._time_out()
        return self._stopped is not None

    def raise_if_stopped(self) -> None:
        if error := self._stopped:
            error.stdout, error.stderr = b"".join(self.output[1]), b"".join(self.output[2])
            raise error

    def native(self, instance: Instance, command: Command) -> int:
        if self.should_stop():
            return 0
        if self._timeout:
            self._deadline = time.monotonic() + self._timeout
        return instance.run(command)

    def wasm(self, command: Command) -> int:
        from snapcache.sandbox.programs import run_wasm_command

        try:
            return run_wasm_command(self._instance, command, self._timeout)
        except WasmTimeoutError:
            self._time_out()
        except CancelledError:
            pass
        return 0

    def elsewhere(self, backend: str, command: Command, given: Variables | None) -> int:
        """On a copy of the files, whose changes are then taken back."""
        storage, places = self._instance.storage, self._instance.places
        with own_failures(), temporary_copy(storage, places) as folder:
            other = create_instance(places, backend, None, Origin(folder))
            try:
                environment = native_environment(other, command.folder, given)
                status = self.native(other, replace(command, environment=environment))
                copy_paths((path for _, path in other.changes()), other.storage, storage)
            finally:
                other.close(keep=False)
        return status

    def _time_out(self) -> None:
        self._stopped = CommandTimeoutError(
            f"the command was stopped after {self._timeout:g} s; raise `timeout` to give it longer"
        )


def native_environment(
    instance: Instance, folder: bytes, given: Variables | None
) -> dict[bytes, bytes]:
    return environment_with(os.environb.copy() | {b"PWD": join(instance.root, folder)}, given)
