"""Failures that a user can act on. An error class owns its message and its exit code."""

import os

EXIT_TIMEOUT = 124
EXIT_OWN_FAILURE = 125
EXIT_CANNOT_EXECUTE = 126
EXIT_NOT_FOUND = 127


class SnapcacheError(Exception):
    """The message names the cause and the remedy."""

    exit_code = EXIT_OWN_FAILURE


class UsageError(SnapcacheError):
    """An option, a setting or an argument is wrong."""


class UnavailableError(SnapcacheError):
    """This host does not allow what was asked for. Nothing has run."""


class NotFoundError(SnapcacheError):
    """There is no such command or task."""

    exit_code = EXIT_NOT_FOUND


class UnsettledError(SnapcacheError):
    """All of a fork's work has arrived, but the user has to merge some of it."""

    def __init__(self, message: str, paths: "list[bytes] | tuple[()]" = ()) -> None:
        super().__init__(message)
        self.paths = paths


def cause_of(error: OSError, path: bytes = b"") -> str:
    """For a message. `path` is named in place of the error's own."""
    named = path or (error.filename if isinstance(error.filename, str | bytes) else "")
    return f"{os.fsdecode(named)}: {error.strerror}" if named else str(error.strerror or error)
