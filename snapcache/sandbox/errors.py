"""Why a sandbox gave no result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from snapcache.errors import EXIT_TIMEOUT, NotFoundError, SnapcacheError, UsageError
from snapcache_store.errors import StoreError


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


class FallbackWarning(UserWarning):
    """A native command ran on another backend than its sandbox's."""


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
