"""Opens a bucket or a folder as an object store.

A process that has used obstore must never fork: both sides would hang.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from obstore import exceptions
from obstore.store import LocalStore, from_url

from snapcache.team.address import FILE, S3, Address, endpoint_of
from snapcache.team.certificates import AWS_VARIABLE, authorities_of
from snapcache.team.credentials.grant import Grant
from snapcache.team.credentials.provider import Provider
from snapcache.team.credentials.sources import Source, is_clouds, source_of, usable
from snapcache.team.errors import DownError, MissingError, RemoteError
from snapcache.team.failures import NO_AUTHORITIES, failure_in
from snapcache.version import __version__

if TYPE_CHECKING:
    from obstore.store import ObjectStore

    from snapcache.team.relay import Relay

# Callers have limits of their own, which obstore's shorter ones would override.
_REQUEST_TIME = timedelta(hours=1)
_BACKOFF = {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=0.3)}


def open_object_store(address: Address, environment: Mapping[bytes, bytes]) -> ObjectStore:
    """For a caller that does not try again by itself."""
    return Connector(address, environment, None).open(retries=2)


class Connector:
    """It logs in, unless `earlier` still holds. Raises RemoteError.

    It changes the clouds' variables of this process, which is where the libraries read them.
    """

    def __init__(
        self, address: Address, environment: Mapping[bytes, bytes], earlier: Grant | None
    ) -> None:
        self.address = address
        self.grant: Grant | None = None
        self.relay: Relay | None = None
        self._provider: Provider | None = None
        variables = usable(environment)
        self._source = Source() if address.scheme == FILE else source_of(address.scheme, variables)
        _publish(variables)
        if what := self._source.for_library:
            self._provider = Provider(address.scheme, what, variables, earlier)
            self.grant = self._provider.grant
            variables = {**self.grant.variables, **variables}
            _publish(variables)
        self._environment = {os.fsencode(n): os.fsencode(text) for n, text in variables.items()}
        named = os.fsdecode(endpoint_of(address, self._environment))
        self._endpoint = self._source.config.get("endpoint", named)
        self._authorities = authorities_of(address, self._environment)
        scheme, host = _checked(self._endpoint)
        self._is_plain = scheme == "http"
        if scheme == "https" and self._authorities.names_host(host):
            self.start_relay()

    def start_relay(self) -> bool:
        """Whether stores that are opened from now on go through one.

        Only an S3-compatible server's can, and only while obstore talks to nothing else.
        """
        if self.address.scheme == S3 and self._endpoint and not self._source.asks_for_token:
            from snapcache.team.relay import Relay

            self.relay = Relay(self._endpoint, self._environment, self._authorities)
        return self.relay is not None

    def open(self, *, retries: int) -> ObjectStore:
        if self.address.scheme == FILE:
            if not os.path.isdir(self.address.path):
                raise RemoteError("is no folder that exists; create or mount it")
            with translated(self.address):
                return LocalStore(self.address.path)
        config = dict(self._source.config)
        if self.relay:
            config["endpoint"] = self.relay.plain_endpoint
            os.environ.pop("AWS_ENDPOINT_URL_S3", None)  # which would outrank it
        arguments: dict[str, Any] = {
            "config": config,
            "client_options": self._client_options(),
            "retry_config": {"max_retries": retries, "backoff": _BACKOFF},
            "credential_provider": self._provider,
        }
        try:
            with translated(self.address):
                return self._build(arguments)
        except DownError as error:
            # No request was made, so it is the settings that are wrong.
            raise RemoteError(f"{error}; check its variables") from None

    def _build(self, arguments: dict[str, Any]) -> ObjectStore:
        store: ObjectStore
        try:
            store = from_url(self.address.url, **arguments)
        except exceptions.BaseError as error:
            # obstore wants the system's authorities even where it will speak no TLS.
            if NO_AUTHORITIES not in str(error) or not self._may_be_plain():
                raise
            arguments["client_options"]["disable_system_certificates"] = True
            store = from_url(self.address.url, **arguments)
        return store

    def _may_be_plain(self) -> bool:
        is_emulator = b"AZURE_STORAGE_USE_EMULATOR" in self._environment
        return bool(
            self._is_plain or self.relay or is_emulator or "use_emulator" in self._source.config
        )

    def _client_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "timeout": _REQUEST_TIME,
            "connect_timeout": _REQUEST_TIME,
            "user_agent": f"snapcache/{__version__}",
            "allow_http": self._may_be_plain(),
        }
        speaks_tls = self._source.asks_for_token or not self._may_be_plain()
        if self.relay:
            options["proxy_url"] = self.relay.url
        elif speaks_tls and (certificates := self._authorities.certificates()):
            # obstore reads SSL_CERT_FILE itself, but loses the first to a byte order mark.
            unread = (
                certificates if self._authorities.variable == AWS_VARIABLE else certificates[:1]
            )
            options["root_certificate"] = "\n".join(unread)
        return options


@contextmanager
def translated(address: Address, *, writing: bool = False) -> Iterator[None]:
    try:
        yield
    except (exceptions.BaseError, OSError, ValueError) as error:
        text = "timed out" if isinstance(error, TimeoutError) else str(error)
        is_missing = isinstance(error, FileNotFoundError | exceptions.NotFoundError)
        if is_missing and "status code" not in text:
            raise MissingError("answered 404; check its URL") from None
        raise failure_in(text, address, writing=writing) from None


def _checked(endpoint: str) -> tuple[str, str]:
    """Its scheme and host. obstore panics at one that is no URL."""
    try:
        parts = urlsplit(endpoint)
        _ = parts.port
        is_url = parts.scheme in ("http", "https") and parts.hostname and " " not in endpoint
        if is_url or not endpoint:
            return parts.scheme, parts.hostname or ""
    except ValueError:
        pass
    raise RemoteError(
        "has an endpoint that is no URL; write it as https://HOST or http://HOST:PORT"
    )


def _publish(variables: Mapping[str, str]) -> None:
    for name in filter(is_clouds, {*os.environ, *variables}):
        if name in variables:
            os.environ[name] = variables[name]
        else:
            del os.environ[name]
    # If the host that was named fails, obstore would try the usual address.
    if "GCE_METADATA_HOST" in variables:
        os.environ.setdefault("GCE_METADATA_IP", variables["GCE_METADATA_HOST"])
