"""Cached runs and verification. They share the command line's flags, settings and records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from snapcache.errors import UsageError
from snapcache.sandbox.commands import (
    CommandLine,
    Variables,
    argv_of,
    check_timeout,
    input_of,
)
from snapcache.sandbox.errors import CommandTimeoutError
from snapcache.sandbox.providers.paths import StrPath, encoded
from snapcache.sandbox.task_call import Answer, call_helper
from snapcache.wording import own_line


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
    result = result_of(call_helper([b"run", *words], cwd, env, input_of(stdin), snapcache_dir))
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
    words = [b"verify", *words_of(options, "options"), b"--", *argv_of(command)]
    report = call_helper(words, cwd, env, b"", snapcache_dir).fields
    return Verification(verdict=report["verdict"], report=report)


def result_of(answer: Answer) -> RunResult:
    return RunResult(
        exit_code=answer.status,
        stdout=answer.stdout,
        stderr=answer.stderr + (own_line(f"error: {answer.error}") if answer.error else b""),
        outcome=answer.fields["outcome"],
        reason=answer.fields["reason"],
        report=answer.fields,
    )


def words_of(words: Sequence[StrPath], what: str) -> list[bytes]:
    if isinstance(words, str | bytes) or not isinstance(words, Sequence):
        raise UsageError(f"`{what}` must be a list, not {words!r:.80}")
    return [encoded(word, f"each of `{what}`") for word in words]


def timeout_flag(timeout: float | None) -> list[bytes]:
    check_timeout(timeout)
    return [] if timeout is None else [b"--timeout=%.3fs" % max(timeout, 0.001)]
