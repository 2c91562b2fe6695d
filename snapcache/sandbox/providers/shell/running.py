"""Runs a command in the memory shell, until it ends or must stop."""

from __future__ import annotations

import os
import re
import shlex
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from importlib.util import find_spec

from snapcache.errors import EXIT_NOT_FOUND, EXIT_OWN_FAILURE, UnavailableError
from snapcache.sandbox.providers.contract import Command, Storage
from snapcache.sandbox.providers.shell.files import STDIN, ShellFiles
from snapcache.sandbox.providers.shell.refusals import (
    DamageCheck,
    RefusalError,
    as_text,
    check_notices,
)

_REMEDY = "run this on another backend, such as `overlay` or `copy`"
_NOT_FOUND = re.compile(rb"([^\s:]+): command not found")
_POLL_SECONDS = 0.01
# A cancelled line ends at its next step. A slower one has lost its files and streams already.
_GRACE_SECONDS = 2
_KILLED = -9

# bashkit's threads start at its first use, and a forked child would wait for them for ever.
_first_user: list[int] = []


def check_installed() -> None:
    if not find_spec("bashkit"):
        raise UnavailableError(
            "shell=True needs the package bashkit; install `snapcache[shell]`, "
            "or `.[shell]` in a clone"
        )


def run_shell(storage: Storage, command: Command) -> int:
    """Other threads call the storage and `emit`, so the caller must hold no lock of theirs."""
    check_installed()
    if not _first_user:
        _first_user.append(os.getpid())
    if _first_user[0] != os.getpid():
        raise UnavailableError(
            "the memory shell can't run in a fork of a process that has used it; "
            'start this process with the "spawn" or "forkserver" method of multiprocessing'
        )
    return _Run(storage, command).finish()


def line_of(argv: Sequence[bytes]) -> str:
    words = [as_text(word, "the words of a command") for word in argv]
    if len(words) == 3 and words[0] in ("sh", "bash") and words[1] == "-c":
        return words[2]
    # Even a plain word is quoted, since the first could be a keyword or an assignment.
    return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


class _Run:
    def __init__(self, storage: Storage, command: Command) -> None:
        from snapcache.sandbox.providers.shell.interpreter import Interpreter

        self._command = command
        self._damage = DamageCheck()
        self._files = ShellFiles(storage, command.stdin, self._damage)
        self._interpreter = Interpreter(self._files, self._fail)
        self._status = 0
        self._fault: BaseException | None = None
        self._is_stopped = False
        self._missing = b""  # the last program that was not found

    def finish(self) -> int:
        # The caller's thread may have an event loop of its own.
        thread = threading.Thread(target=self._work, name="snapcache-shell", daemon=True)
        thread.start()
        try:
            while thread.is_alive() and not self._is_stopped:
                thread.join(_POLL_SECONDS)
                if thread.is_alive() and self._command.should_stop():
                    return _KILLED
        finally:
            self._stop()
            thread.join(_GRACE_SECONDS)
            # The collector can't free a circle that passes through bashkit's objects.
            fault, self._fault = self._fault, None
        if isinstance(fault, RefusalError):
            self._command.emit(2, f"snapcache: {fault}; {_REMEDY}\n".encode())
            return EXIT_OWN_FAILURE
        if fault:
            raise fault
        if self._status == EXIT_NOT_FOUND and self._missing:
            advice = b"snapcache: the memory shell has no %s; %s\n"
            self._command.emit(2, advice % (self._missing, _REMEDY.encode()))
        return self._status

    def _stop(self) -> None:
        self._is_stopped = True
        self._files.close()
        self._interpreter.cancel()

    def _fail(self, fault: BaseException) -> None:
        if not self._is_stopped:
            self._fault = fault
            self._stop()

    def _work(self) -> None:
        try:
            self._status = self._interpret(self._command)
        except BaseException as fault:
            self._fail(fault)
            # Its frames hold bashkit's objects, and those hold descriptors.
            traceback.clear_frames(fault.__traceback__)

    def _interpret(self, command: Command) -> int:
        import asyncio

        import bashkit

        from snapcache.sandbox.providers.shell.capsule import capsule_of

        for given in (*command.argv, *command.environment.values()):
            self._damage.note_input(given)
        line = line_of(command.argv)
        if command.stdin:
            line = f"eval {shlex.quote(line)} <{STDIN}"
        folder = "/" + as_text(command.folder, "the working directory's name")
        variables = {
            as_text(name, "variables"): as_text(value, "variables")
            for name, value in command.environment.items()
        }
        streams = self._sink(1), self._sink(2)
        with capsule_of(self._files, self._fail) as capsule:
            root = bashkit.FileSystem.from_capsule(capsule)
            return asyncio.run(self._interpreter.run(line, root, folder, variables, streams))

    def _sink(self, stream: int) -> Callable[[bytes], Awaitable[None]]:
        earlier = b""  # what is looked for may lie across two pieces

        async def take(data: bytes) -> None:
            nonlocal earlier
            recent, earlier = earlier + data, (earlier + data)[-200:]
            try:
                self._damage.check_output(recent[-len(data) - 2 :])
                if stream == 2:
                    check_notices(recent)
                if b"command not found" in recent and (names := _NOT_FOUND.findall(recent)):
                    self._missing = names[-1]
                if not self._is_stopped:
                    self._command.emit(stream, data)
            except BaseException as fault:
                self._fail(fault)

        return take
