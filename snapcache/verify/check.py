"""One comparison, and what came of it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from snapcache.errors import SnapcacheError, UsageError, cause_of
from snapcache_store.errors import StoreError

REPLAY, WRITE_BACK, FORK_WARM = "replay", "write-back", "fork-warm"
EQUAL, WRONG, NONDETERMINISTIC, NOT_COMPARED = "equal", "wrong", "nondeterministic", "not-compared"

# Kinds of difference. OUTPUT is stdout and stderr, where they go to one place.
EXIT_CODE, STDOUT, STDERR, OUTPUT = "exit-code", "stdout", "stderr", "output"
CONTENT, MODE, LINK, KIND, HARD_LINK = "content", "mode", "link", "kind", "hard-link"
MISSING, EXTRA, NOT_DELETED, DEPENDENCY = "missing", "extra", "not-deleted", "dependency"
PRESENCE = (MISSING, EXTRA, NOT_DELETED)


class CannotCompareError(SnapcacheError):
    """`lines` are the end of the output of a command that failed."""

    def __init__(self, reason: str, lines: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.lines = lines


class Rule(NamedTuple):
    """Text that matches `pattern` becomes `placeholder`. Without one, it is an ignored path."""

    pattern: str
    placeholder: str | None = None
    # Why snapcache applies it unasked. Empty for a rule of the user's.
    reason: str = ""


@dataclass
class Difference:
    kind: str
    # Within the workspace, or a dependency's name. Empty for a stream or the exit code.
    path: bytes
    summary: str
    # A short diff: "-" is the real run, "+" the cached side.
    lines: Sequence[str] = ()
    # The first byte that differs, after the rules.
    offset: int | None = None
    # Whether two real runs differ here too.
    is_noise: bool = False
    # The beginnings of the two texts that differ, to draw a rule from.
    texts: tuple[str, str] | None = None


@dataclass
class Check:
    equivalence: str
    argv: Sequence[bytes]
    folder: bytes
    setup: Sequence[str] = ()
    backend: str = ""
    verdict: str = NOT_COMPARED
    # Why it was not compared, and the end of the output that goes with that.
    reason: str = ""
    output: Sequence[str] = ()
    record: bytes = b""
    # Whether verify had to make the record, and whether it is gone now.
    recorded: bool = False
    removed: bool = False
    paths_compared: int = 0
    dependencies: dict[str, str] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    # Each rule that fired, and where.
    fired: dict[Rule, list[bytes]] = field(default_factory=dict)
    suggestions: list[Rule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @contextmanager
    def attempted(self) -> Iterator[None]:
        """Times the block, and turns its failure into the verdict NOT_COMPARED."""
        began = time.monotonic()
        try:
            yield
        except UsageError:
            raise
        except (SnapcacheError, StoreError, OSError) as error:
            self.verdict, self.reason = NOT_COMPARED, describe_error(error)
            self.output = error.lines if isinstance(error, CannotCompareError) else ()
        finally:
            self.seconds = time.monotonic() - began


def describe_error(error: Exception) -> str:
    if isinstance(error, StoreError):
        return f"the store can't be used: {error}; run `snapcache doctor`"
    if isinstance(error, OSError) and isinstance(error.filename, bytes):
        return cause_of(error)
    return str(error)


def overall_verdict(checks: Sequence[Check]) -> str:
    verdicts = {check.verdict for check in checks}
    return next((v for v in (WRONG, NONDETERMINISTIC, NOT_COMPARED) if v in verdicts), EQUAL)
