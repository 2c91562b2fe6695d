"""What every backend is given, and what it gives back."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Self

    from snapcache.process.job import Finished, Job

# A path within the workspace, and where its new state can be read; None if it was deleted.
Difference = tuple[bytes, bytes | None]


class Backend:
    """Runs one job over a workspace. Use it in a `with` block, which frees what it holds.

    `run` forks and handles signals, so it belongs on the main thread of a process with no others.
    """

    name = ""
    # Whether the workspace is still as it was before the run, where `differences` lists any.
    has_original = True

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

    def sources(self) -> Iterator[tuple[bytes, bytes]] | None:
        """None unless the command is given a copy."""
        return None

    def differences(self) -> list[Difference]:
        """What has yet to reach the workspace, each folder before its content."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
