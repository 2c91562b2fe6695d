"""What every backend is given, and what it gives back."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Self

    from snapcache.tracing.trace import Classifier, Trace

    # Takes 1 or 2, and bytes that the command wrote there.
    Listener = Callable[[int, bytes], None]

# A path within the workspace, and where its new state can be read; None if it was deleted.
Difference = tuple[bytes, bytes | None]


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
        self.forked_ns = 0  # likewise, since the backend's view parted from the workspace
        self.seconds = 0.0
        self.trace: Trace | None = None


class TracingDeniedError(Exception):
    """This host does not allow ptrace or seccomp. Nothing has run."""


class Backend:
    """Runs one job over a workspace. Use it in a `with` block, which frees what it holds.

    `run` forks and handles signals, so it belongs on the main thread of a process with no others.
    """

    name = ""

    def __init__(self, workspace: bytes) -> None:
        self.workspace = workspace
        # Where the command finds the workspace.
        self.seen_at = workspace
        # Where we can read it as the command left it.
        self.view = workspace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, job: Job) -> Finished:
        """Raises UnavailableError or TracingDeniedError, before anything has run."""
        raise NotImplementedError

    def differences(self) -> list[Difference]:
        """What has yet to reach the workspace, each folder before its content."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
