"""Cached runs and verification. The command line is their helper process, so that they read the
same settings and share the same records, and the caller's process is left alone.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal

from snapcache.errors import SnapcacheError, UsageError
from snapcache.sandbox.commands import (
    CommandLine,
    Variables,
    argv_of,
    check_timeout,
    environment_with,
    input_of,
)
from snapcache.sandbox.errors import CommandTimeoutError
from snapcache.sandbox.helper.interpreter import python_argv
from snapcache.sandbox.opening import places_at
from snapcache.sandbox.paths import StrPath, encoded, existing_folder

_ERROR_PREFIX = b"snapcache: error: "
_TOKEN = os.urandom(8).hex()


@dataclass(frozen=True, kw_only=True)
class RunResult:
    exit_code: int  # or minus the signal that killed it
    stdout: bytes
    stderr: bytes
    outcome: Literal["hit", "miss", "uncached"]
    reason: str
    report: dict[str, Any]  # as `--report` writes it


@dataclass(frozen=True, kw_only=True)
class Verification:
    verdict: Literal["equal", "wrong", "nondeterministic", "not-compared"]
    report: dict[str, Any]  # as `verify --json` prints it


def run(
    command: CommandLine,
    *,
    cwd: StrPath = ".",
    env: Variables | None = None,
    stdin: bytes | str = b"",
    timeout: float | None = None,
    options: Sequence[StrPath] = (),
    snapcache_dir: StrPath | None = None,
) -> RunResult:
    """`snapcache run`, with `options` as its flags. A failing exit code is a result."""
    words = [*timeout_flag(timeout), *words_of(options, "options"), b"--", *argv_of(command)]
    result = reported(b"run", words, cwd, env, stdin, snapcache_dir)
    if result.report["reason_code"] == "timed_out":
        error = CommandTimeoutError(f"the command timed out: {result.reason}")
        error.stdout, error.stderr = result.stdout, result.stderr
        raise error
    return result


def verify_run(
    command: CommandLine,
    *,
    cwd: StrPath = ".",
    env: Variables | None = None,
    options: Sequence[StrPath] = (),
    snapcache_dir: StrPath | None = None,
) -> Verification:
    """`snapcache verify`, with `options` as its flags. A difference is a result."""
    words = [b"verify", b"--json", *words_of(options, "options"), b"--", *argv_of(command)]
    ended = _call(words, cwd, env, b"", snapcache_dir)
    try:
        report = json.loads(ended.stdout)
    except ValueError:
        raise _refusal(ended) from None
    return Verification(verdict=report["verdict"], report=report)


def reported(
    name: bytes,
    words: Sequence[bytes],
    cwd: StrPath,
    env: Variables | None,
    stdin: bytes | str,
    snapcache_dir: StrPath | None,
) -> RunResult:
    with _report_file() as file:
        flags = (b"--quiet", b"--report", os.fsencode(file.name))
        ended = _call([name, *flags, *words], cwd, env, input_of(stdin), snapcache_dir)
        try:
            report = json.load(file)
        except ValueError:
            raise _refusal(ended) from None
    return RunResult(
        exit_code=ended.returncode,
        stdout=ended.stdout,
        stderr=ended.stderr,
        outcome=report["outcome"],
        reason=report["reason"],
        report=report,
    )


def words_of(words: Sequence[StrPath], what: str) -> list[bytes]:
    if isinstance(words, str | bytes) or not isinstance(words, Sequence):
        raise UsageError(f"`{what}` must be a list, not {words!r:.80}")
    return [encoded(word, f"each of `{what}`") for word in words]


def timeout_flag(timeout: float | None) -> list[bytes]:
    check_timeout(timeout)
    return [] if timeout is None else [b"--timeout=%.3fs" % max(timeout, 0.001)]


def error_in(stderr: bytes) -> str:
    """What snapcache said last."""
    return stderr.rpartition(_ERROR_PREFIX)[2].decode(errors="replace").strip()


@contextmanager
def _report_file() -> Iterator[IO[bytes]]:
    """A thread's calls share one name, because only repeated words take the fast way to a hit."""
    name = f"snapcache-report-{_TOKEN}-{threading.get_native_id()}"
    path = os.path.join(tempfile.gettempdir(), name)
    with open(path, "x+b", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
        try:
            yield file
        finally:
            os.unlink(path)


def _refusal(ended: subprocess.CompletedProcess[bytes]) -> SnapcacheError:
    return SnapcacheError(error_in(ended.stderr) or f"snapcache ended with {ended.returncode}")


def _call(
    words: Sequence[bytes],
    cwd: StrPath,
    env: Variables | None,
    stdin: bytes,
    snapcache_dir: StrPath | None,
) -> subprocess.CompletedProcess[bytes]:
    folder = existing_folder(cwd)
    environment = environment_with(os.environb.copy() | {b"PWD": folder}, env)
    if snapcache_dir is not None:
        environment[b"SNAPCACHE_DIR"] = places_at(snapcache_dir).roots[0]
    argv = python_argv("snapcache.__main__", words)
    # A file, because a run that reads a pipe can't be stored.
    with tempfile.TemporaryFile() as file:
        file.write(stdin)
        file.seek(0)
        with subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=file if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                stdout, stderr = process.communicate()
            except BaseException:
                process.terminate()
                raise
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
