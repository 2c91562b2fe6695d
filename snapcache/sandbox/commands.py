"""Checks the arguments of a command."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Mapping, Sequence

from snapcache.errors import UsageError
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.paths import StrPath, encoded, failure, normalise, resolve

CommandLine = str | Sequence[StrPath]
Variables = Mapping[str, str | None]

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
