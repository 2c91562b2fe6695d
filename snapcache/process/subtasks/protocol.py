"""What passes between a tracer and its workers."""

from __future__ import annotations

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from snapcache.tracing.streams import Console
    from snapcache.tracing.trace import Classifier

# To a worker, and from one. RELEASE answers REPORT: the subtask's parent may now learn of its end.
ASSIGNMENT, RELEASE, REPORT, REFUSAL, REQUEST = range(5)


class Assignment(NamedTuple):
    """A parked process, in plain values."""

    pid: int
    start: Any
    argv: Sequence[bytes]
    executable: bytes
    watched: frozenset[int]
    is_declared: bool
    # When it was executed, on the monotonic clock and on the real one.
    began_ns: int
    started_ns: int
    # How many subtasks it is within, and how many run at once with it.
    depth: int
    jobs: int
    # Tells one tracer's trace from its next.
    scope: int


class Report(NamedTuple):
    """How a subtask ended, in plain values."""

    status: int
    # Each touch, with its times. One that an earlier report to this scope had is left out.
    touches: list[Any]
    summary: Any
    stream_use: Any
    # What the engine has to say of it, and of those within it. Its own is the last, if it has one.
    entries: list[Any]
    has_entry: bool
    # The CPU seconds of subtasks that have records of their own.
    cached_seconds: float
    # Whether a process outlived it.
    had_leftover: bool


class Setting(NamedTuple):
    """What holds for every tracer of one command."""

    workspace: bytes
    classify: Classifier
    console: Console
    mend_renames: bool
    keeps_spans: bool
    supervisor: int
