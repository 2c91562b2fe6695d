"""Starts a program as a shell would."""

from __future__ import annotations

import errno
import os

from snapcache.errors import EXIT_CANNOT_EXECUTE, EXIT_NOT_FOUND
from snapcache.host.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"


def become(argv: Sequence[bytes], environment: Mapping[bytes, bytes]) -> int:
    """Replace this process with the command. If that fails, return the errno."""
    # Python ignores these two for itself.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        return _execute(argv, environment, lambda path, words: os.execve(path, words, environment))
    except OSError as error:
        return error.errno or errno.EIO


def spawn(argv: Sequence[bytes], environment: Mapping[bytes, bytes], streams: Sequence[int]) -> int:
    """Start the command on these three streams, with no fork of Python. Returns its id."""
    return _execute(
        argv,
        environment,
        lambda path, words: (
            os.posix_spawn(
                path,
                words,
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(streams)],
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
            if os.access(path, os.F_OK)
            else 0
        ),
    )


def _execute(
    argv: Sequence[bytes],
    environment: Mapping[bytes, bytes],
    execute: Callable[[bytes, list[bytes]], int],
) -> int:
    """`execute` is tried on each candidate, and may give 0 for one that is missing."""
    failure = errno.ENOENT
    for path in search_path(argv[0], environment):
        try:
            try:
                if started := execute(path, list(argv)):
                    return started
            except OSError as error:
                if error.errno != errno.ENOEXEC or _is_binary(path):
                    raise
                return execute(b"/bin/sh", [b"/bin/sh", path, *argv[1:]])
        except OSError as error:
            # An unsearchable folder on PATH does not make the command "found".
            if error.errno not in (errno.ENOENT, errno.ENOTDIR) and os.path.lexists(path):
                failure = error.errno or errno.EIO
    raise OSError(failure, os.strerror(failure))


def search_path(name: bytes, environment: Mapping[bytes, bytes]) -> list[bytes]:
    folders = [b""] if b"/" in name else environment.get(b"PATH", _DEFAULT_PATH).split(b":")
    return [os.path.join(folder, name) for folder in folders if name]


def exit_code_for(failure: int) -> int:
    return EXIT_NOT_FOUND if failure == errno.ENOENT else EXIT_CANNOT_EXECUTE


def describe_failure(name: bytes, failure: int) -> str:
    cause = "command not found" if failure == errno.ENOENT else os.strerror(failure)
    hint = "; for a shell line, use sh -c '...'" if b" " in name else ""
    return f"{os.fsdecode(name)}: {cause}{hint}"


def _is_binary(path: bytes) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.readline(128)
