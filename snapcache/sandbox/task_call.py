"""Has a helper process carry out one task, so that the caller's process is left alone."""

from __future__ import annotations

import fcntl
import marshal
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

from snapcache.errors import SnapcacheError
from snapcache.sandbox.commands import (
    Variables,
    environment_with,
)
from snapcache.sandbox.helper.interpreter import python_argv
from snapcache.sandbox.opening import places_at
from snapcache.sandbox.providers.paths import StrPath, existing_folder
from snapcache.wording import printable

_HELPER = "snapcache.sandbox.helper.task_runner"


@dataclass(frozen=True, kw_only=True)
class Answer:
    fields: dict[str, Any]  # those of the report
    stdout: bytes
    stderr: bytes
    status: int = 0
    # Why the task gave no result of its own, such as a program that is missing.
    error: str = ""


def call_helper(
    words: Sequence[bytes],
    cwd: StrPath,
    env: Variables | None,
    stdin: bytes,
    snapcache_dir: StrPath | None,
) -> Answer:
    """`words` are a verb and its flags. Raises SnapcacheError if there is no report."""
    folder = existing_folder(cwd)
    environment = environment_with(os.environb.copy() | {b"PWD": folder}, env)
    if snapcache_dir is not None:
        environment[b"SNAPCACHE_DIR"] = places_at(snapcache_dir).roots[0]
    # Stdin is a file, because a run that reads a pipe can't be stored.
    with tempfile.TemporaryFile() as given, _answer_file() as answer:
        given.write(stdin)
        given.seek(0)
        with subprocess.Popen(
            python_argv(_HELPER, [b"%d" % answer.fileno(), *words]),
            cwd=folder,
            env=environment,
            stdin=given if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[answer.fileno()],
        ) as process:
            try:
                stdout, stderr = process.communicate()
            except BaseException:
                process.terminate()
                raise
        answer.seek(0)
        try:
            values = marshal.load(answer)
        except (EOFError, ValueError):
            said = stderr.decode(errors="replace").strip()
            raise SnapcacheError(said or f"snapcache ended with {process.returncode}") from None
    if "fields" not in values:
        raise SnapcacheError(printable(values["error"]))
    return Answer(stdout=stdout, stderr=stderr, **values)


def _answer_file() -> IO[bytes]:
    """Numbered above the standard streams, which the caller may have closed."""
    with tempfile.TemporaryFile() as file:
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "rb")
