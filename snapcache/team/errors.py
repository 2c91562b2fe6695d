"""What can go wrong with a remote. A message goes on from "the team cache URL"."""

from snapcache.errors import SnapcacheError


class RemoteError(SnapcacheError):
    """The remote was of no use this time."""


class DownError(RemoteError):
    """It is unreachable, slow or failing, and asking again at once would only wait again."""


class MissingError(RemoteError):
    """It answers, and has no such object."""


class RefusedEntryError(RemoteError):
    """What it holds is damaged, incomplete or not signed with our key."""


class NotWorthWaitingError(RemoteError):
    """A download would take longer than the command that it saves."""


class GoneError(SnapcacheError):
    """A record was evicted or removed here before it could be uploaded. That is no fault."""


class WithheldError(SnapcacheError):
    """Something must not be uploaded. The message stands alone."""
