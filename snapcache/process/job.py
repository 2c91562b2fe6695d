"""A command to run, and how it ended."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from snapcache.process.performer import Performer
    from snapcache.tracing.trace import Classifier, Trace

    # Takes 1 or 2, and bytes that the command wrote there.
    Listener = Callable[[int, bytes], None]


class Job:
    """A command, with this process's own standard streams.

    With `classify` it is observed. With `listener` its output passes through us; without, it
    writes to our streams itself. `timeout` is in seconds. Once the descriptor `stop` is
    readable, the command is ended as at a timeout.
    """

    def __init__(
        self,
        argv: Sequence[bytes],
        folder: bytes,
        environment: Mapping[bytes, bytes],
        *,
        timeout: float | None = None,
        stop: int | None = None,
        classify: Classifier | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.argv = argv
        self.folder = folder
        self.environment = environment
        self.timeout = timeout
        self.stop = stop
        self.classify = classify
        self.listener = listener
        # Work for us to do while the supervisor starts, on another core.
        self.meanwhile: Callable[[], object] = lambda: None
        # Deals with the subtasks of an observed command. Without it there are none.
        self.performer: Performer | None = None
        self.keeps_spans = False
        self.has_own_network = False
        # What to ask of a snapcache that observes us. See `tracing.nesting`.
        self.wish = 0


class Finished:
    """How a job ended."""

    def __init__(self) -> None:
        self.status = 0  # the exit code, or minus the signal that killed it
        self.start_errno = 0  # why it could not be started
        self.output_errno = 0  # why its output could not be passed on, if not for a closed pipe
        self.timed_out = False
        self.interruption = ""  # a signal that we got, or a closed pipe
        self.leftover = ""  # the name of a process that outlives it
        self.started_ns = 0  # a file changed since then has at least this ctime
        self.seconds = 0.0
        self.trace: Trace | None = None
        # What the performer has said of each subtask, in the order of their ends.
        self.entries: list[Any] = []
        self.supervisor_seconds = 0.0  # of CPU


class TracingDeniedError(Exception):
    """This host does not allow ptrace or seccomp. Nothing has run."""
