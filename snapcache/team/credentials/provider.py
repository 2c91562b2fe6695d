"""Logs in through a vendor's library, and again whenever the result is about to expire."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any

from snapcache.team.address import AZURE, GOOGLE, S3
from snapcache.team.credentials.grant import Grant
from snapcache.team.credentials.sources import Variables
from snapcache.team.errors import DownError, RemoteError
from snapcache.team.failures import quoted

# Each is the name of a module here, and of the extra that it needs.
_VENDORS = {S3: "aws", GOOGLE: "gcs", AZURE: "azure"}


class Provider:
    """A credential provider for obstore. `what` is the source, in words. Raises RemoteError."""

    refresh_threshold = timedelta(minutes=1)

    def __init__(self, scheme: str, what: str, variables: Variables, earlier: Grant | None) -> None:
        self._vendor = _VENDORS[scheme]
        self._what = what
        self._variables = variables
        self.grant = self._fresh(earlier)

    def __call__(self) -> dict[str, Any]:
        self.grant = self._fresh(self.grant)
        return {**self.grant.secrets, "expires_at": datetime.fromtimestamp(self.grant.expires, UTC)}

    def _fresh(self, grant: Grant | None) -> Grant:
        if grant and grant.expires - time.time() > self.refresh_threshold.total_seconds():
            return grant
        try:
            vendor = import_module(f"snapcache.team.credentials.{self._vendor}")
        except ImportError:
            raise RemoteError(
                f"needs more packages to log in with {self._what}; "
                f"install snapcache again as `snapcache[{self._vendor}]`"
            ) from None
        try:
            new: Grant = vendor.log_in(self._variables)
        except RemoteError:
            raise
        except Exception as error:  # for a malformed file, these libraries raise any kind
            cause = quoted(str(error)) or type(error).__name__
            if isinstance(error, vendor.UNREACHABLE):
                raise DownError(f"has a log-in that can't be reached ({cause})") from None
            remedy = vendor.remedy(error)
            raise RemoteError(f"has no log-in from {self._what} ({cause}); {remedy}") from None
        return new
