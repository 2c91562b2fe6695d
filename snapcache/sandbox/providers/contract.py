"""What a provider declares, provides and is given. The sandbox builds all else on it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How a backend differs from others. The conformance suite asserts each, true or false."""

    # It runs native programs and shell lines, and not only wasm.
    native_commands: bool = True
    # Writes reach the folder that it was opened over.
    writes_in_place: bool = False
    # A file that is put into that folder later shows in the sandbox.
    sees_folder: bool = False
    # Commands find the sandbox at that folder's own path.
    keeps_path: bool = False
    # A command's writes outside the sandbox do not reach the host.
    guards_host: bool = False
    # A file's mode can deny access to anyone but root.
    checks_modes: bool = True
    # What a native command writes to stderr arrives in its stdout.
    combines_output: bool = False
    # A timeout or a cancellation ends a native command, and not only the wait for it.
    cancels: bool = True
    # Native commands start with the caller's variables.
    inherits_host_env: bool = True
    # A spawned command has an open stdin, takes signals, and can have a terminal.
    interactive: bool = False
    # It takes `network="private"`.
    private_network: bool = False


class Storage(Protocol):
    """A sandbox's files. Each method acts and fails as its namesake in `os` does on Linux.

    A path is relative, has no `.` or `..`, and leads through no link; the root is b"". `listdir`,
    `read`, `write` and `chmod` are never given a link. Several threads may call at once.
    """

    def lstat(self, path: bytes) -> os.stat_result: ...

    def readlink(self, path: bytes) -> bytes: ...

    def listdir(self, path: bytes) -> Sequence[bytes]: ...

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        """Short only at the file's end."""

    def write(self, path: bytes, data: bytes, *, append: bool) -> None:
        """Makes the file if it is missing, and otherwise keeps its mode."""

    def mkdir(self, path: bytes) -> None: ...

    def symlink(self, text: bytes, path: bytes) -> None: ...

    def chmod(self, path: bytes, mode: int) -> None: ...

    def unlink(self, path: bytes) -> None: ...

    def rmdir(self, path: bytes) -> None: ...

    def rename(self, source: bytes, target: bytes) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[bytes]
    folder: bytes  # its working directory, as a path of the storage
    environment: Mapping[bytes, bytes]
    stdin: bytes
    # Takes 1 or 2, and bytes that the command wrote there.
    emit: Callable[[int, bytes], None]
    # Ask often. Once it is true, end the command and all its descendants, and return.
    should_stop: Callable[[], bool]
