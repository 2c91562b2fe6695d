"""The rules by which two results may differ and still count as equal."""

from __future__ import annotations

import os
import re
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from snapcache.errors import UsageError
from snapcache.verify.check import Rule

MAX_PATTERN_LENGTH = 4096
# Rules work on a whole text in memory. A larger one is compared as it is.
MAX_NORMALIZED_SIZE = 64 << 20
# Of processor time. A plain pattern takes well under a tenth of this.
_PATIENCE_SECONDS, _PATIENCE_SECONDS_PER_BYTE = 2.0, 1e-6


class Rules:
    """`normalize` holds (pattern, placeholder); `ignore` paths within the workspace."""

    def __init__(
        self, normalize: Iterable[tuple[str, str]] = (), ignore: Iterable[str] = ()
    ) -> None:
        self.normalizing = [Rule(*rule) for rule in normalize]
        for rule in self.normalizing:
            _check_pattern(rule.pattern)
        self._ignoring = {Rule(path): _path_parts(path) for path in ignore}

    def ignoring(self, path: bytes) -> Rule | None:
        """The rule that covers this path, or a folder above it."""
        names = os.fsdecode(path).split("/")
        return next((rule for rule, parts in self._ignoring.items() if _covers(parts, names)), None)


def normalized(text: str, rules: Iterable[Rule]) -> tuple[str, list[Rule]]:
    """The text after each rule in turn, and those that matched. A placeholder is plain text."""
    fired = []
    for rule in rules:
        replacement = (rule.placeholder or "").replace("\\", r"\\")
        with _patience(rule, _PATIENCE_SECONDS + len(text) * _PATIENCE_SECONDS_PER_BYTE):
            text, matches = _compiled(rule.pattern).subn(replacement, text)
        if matches:
            fired.append(rule)
    return text, fired


def literal_pattern(text: str) -> str:
    """Easier to read than what re.escape gives."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _compiled(pattern: str) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern, re.MULTILINE)


def _check_pattern(pattern: str) -> None:
    shown = f"the pattern '{pattern[:80]}'"
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise UsageError(f"{shown} is longer than {MAX_PATTERN_LENGTH} characters; split it")
    if re.search(r"\[:[a-z]+:\]", pattern):
        raise UsageError(rf"{shown} has a POSIX class, which Python lacks; use \d, \w, \s or [a-z]")
    try:
        matches_nothing = _compiled(pattern).fullmatch("") is not None
    except (re.error, OverflowError) as error:
        hint = "put \\ before a character that is meant literally"
        raise UsageError(f"{shown} is not a regular expression ({error}); {hint}") from None
    except RecursionError:
        raise UsageError(f"{shown} is nested too deeply; flatten it") from None
    if matches_nothing:
        raise UsageError(f"{shown} matches empty text, and so everywhere; use + in place of *")


@contextmanager
def _patience(rule: Rule, seconds: float) -> Iterator[None]:
    """Stops a pattern that backtracks without end. Only the main thread can be stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        raise UsageError(
            f"the pattern '{rule.pattern[:80]}' took over {seconds:.0f} s on one text; "
            "avoid a repetition within a repetition, and a leading .*"
        )

    handler = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def _path_parts(path: str) -> list[str]:
    parts = os.path.normpath(path).split("/")
    while len(parts) > 1 and parts[-1] == "**":
        parts.pop()
    if parts[0] in ("", "..", "~") or set(parts) <= {".", "*", "**"}:
        raise UsageError(
            f"the ignored path '{path[:80]}' must name a part of the workspace, "
            "such as build/stamp, logs/*.log or **/__pycache__"
        )
    return parts


def _covers(parts: list[str], names: list[str]) -> bool:
    # How many names the parts so far may have used up.
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names)))
        else:
            # A name such as [id].js stands for itself too.
            reached = {
                at + 1
                for at in reached
                if at < len(names) and (names[at] == part or fnmatchcase(names[at], part))
            }
        if not reached:
            return False
    return True
