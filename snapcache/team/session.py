"""Connects a command to the team cache that its plan names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from snapcache.errors import UsageError
from snapcache.team.address import SERVED, Address, endpoint_of
from snapcache.team.catalogue import Catalogue
from snapcache.team.child import Progress, in_child
from snapcache.team.choice import require_extra
from snapcache.team.errors import RemoteError
from snapcache.team.memos import Memos
from snapcache.team.remote import Remote
from snapcache.team.team import Team
from snapcache.team.wait_budget import WaitBudget
from snapcache_store.digest import digest_bytes

if TYPE_CHECKING:
    from snapcache.settings.context import Context
    from snapcache.team.credentials.grant import Grant
    from snapcache.team.transport import Transport

T = TypeVar("T")


class Session:
    """Raises UsageError if the plan allows no remote."""

    def __init__(self, context: Context, plan: Mapping[str, Any]) -> None:
        if "refusal" in plan:
            raise UsageError(plan["refusal"])
        require_extra("obstore")
        self._context = context
        self.address = Address(*plan["address"])
        identity = self.address.url.encode() + endpoint_of(self.address, context.environment)
        self.memos = Memos(context.places, digest_bytes(identity).hex()[:16].encode())
        # Kept from one child to the next, since a log-in may take seconds.
        self._grant: Grant | None = None

    def ask(
        self,
        work: Callable[[Team], T],
        seconds: float,
        progress: Progress | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> T:
        """`seconds` is how long the remote may stay silent. No store may be open."""

        def in_the_child(moved: Progress) -> tuple[T, Grant | None]:
            return work(self._connect(seconds, moved)), self._grant

        # Like all else that the work needs: once, and not by each of a miss's two children.
        if self.address.scheme in SERVED:
            with suppress(ImportError):  # the child reports it
                import_module("snapcache.team.served_transport")
        result, self._grant = in_child(in_the_child, progress, meanwhile)
        return result

    def sentence(self, error: RemoteError) -> str:
        return f"the team cache {self.address} {error}"

    def _connect(self, seconds: float, progress: Progress) -> Team:
        environment = self._context.environment
        remote = Remote(self.address, self._open, WaitBudget(seconds), progress)
        signing_key = environment.get(b"SNAPCACHE_SIGNING_KEY", b"").strip()
        return Team(Catalogue(remote, signing_key), self.memos, self._context.places, environment)

    def _open(self) -> Transport:
        environment = self._context.environment
        if self.address.scheme in SERVED:
            from snapcache.team.served_transport import ServedTransport

            return ServedTransport(self.address, environment)
        from snapcache.team.bucket_transport import BucketTransport
        from snapcache.team.connection import Connector

        connector = Connector(self.address, environment, self._grant)
        self._grant = connector.grant
        return BucketTransport(connector)
