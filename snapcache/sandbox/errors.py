"""Why a sandbox gave no result."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from snapcache.errors import EXIT_TIMEOUT, NotFoundError, SnapcacheError, UsageError
from snapcache.wording import printable
from snapcache_store.errors import StoreError

# How much of the end of a failed setup's output its error shows.
TOLD_BYTES = 4000


class CommandStoppedError(SnapcacheError):
    """The command and its descendants were ended. The streams hold what it had written."""

    stdout = b""
    stderr = b""


class CommandTimeoutError(CommandStoppedError):
    exit_code = EXIT_TIMEOUT


class CommandCancelledError(CommandStoppedError):
    """Its `cancel` event was set, or its sandbox was closed."""


class NativeCommandError(SnapcacheError):
    """This backend runs only wasm programs. Nothing has run."""


class WaitTimeoutError(CommandTimeoutError, TimeoutError):
    """Only the wait has ended."""


class ConflictError(SnapcacheError):
    """All else was applied. `paths` are the files that both sides have changed."""

    paths: Sequence[str] = ()


class FallbackWarning(UserWarning):
    """A native command ran on another backend than its sandbox's."""


def no_folder_to_apply_to() -> UsageError:
    return UsageError(
        "this sandbox knows no folder that its files came from, so it can't be applied; "
        "use `diff` or `snapshot`"
    )


def setup_failure(line: bytes, cause: str, output: bytes) -> SnapcacheError:
    said = map(printable, output[-TOLD_BYTES:].decode(errors="replace").splitlines())
    head = f"the setup `{printable(os.fsdecode(line))}` failed ({cause}); mend it, and open again"
    return SnapcacheError("\n".join((head, *said)))


@contextmanager
def own_failures() -> Iterator[None]:
    """The store's errors are not public, and to callers an OSError means a sandbox's file."""
    try:
        yield
    except (StoreError, OSError, RecursionError) as error:
        raise SnapcacheError(
            f"snapcache can't read or keep a sandbox's files: {error}; see `snapcache doctor`"
        ) from error


@contextmanager
def finding_snapshot() -> Iterator[None]:
    """For a name that has been checked. The command line calls a missing one a usage error."""
    try:
        yield
    except UsageError as error:
        raise NotFoundError(str(error)) from None
