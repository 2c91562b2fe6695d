"""What can go wrong with a remote. A message goes on from "the team cache URL"."""

from snapcache.errors import SnapcacheError


class RemoteError(SnapcacheError):
    """The remote was of no use this time."""


class DownError(RemoteError):
    """It is unreachable, slow or failing, and asking again at once would only wait again."""


class PassingError(DownError):
    """A cut connection or a server's own error, which a second try often gets past."""


class BusyError(DownError):
    """It asks for fewer requests. `seconds` is how long to stay away, or 0 if that is open."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class MissingError(RemoteError):
    """It answers, and has no such object."""


class RefusedEntryError(RemoteError):
    """What it holds is damaged, incomplete or not signed with our key."""


class IncompleteEntryError(RefusedEntryError):
    """An object that an entry needs is not there."""


class ExpiredEntryError(IncompleteEntryError):
    """It is old enough for a lifecycle rule to have begun on it, so nothing need be wrong."""


class NotWorthWaitingError(RemoteError):
    """A download would take longer than the command that it saves."""


class GoneError(SnapcacheError):
    """A record was evicted or removed here before it could be uploaded. That is no fault."""


class WithheldError(SnapcacheError):
    """Something must not be uploaded. The message stands alone."""
