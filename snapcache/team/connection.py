"""Opens an object store, and puts its failures into words.

A process that has used obstore must never fork: both sides would hang.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from obstore import exceptions
from obstore.store import HTTPStore, LocalStore, from_url

from snapcache.team.address import FILE, SERVED, Address, endpoint_of, lacks_credentials
from snapcache.team.errors import DownError, MissingError, RemoteError
from snapcache.version import __version__

if TYPE_CHECKING:
    from obstore.store import ClientConfig, ObjectStore, RetryConfig

TOKEN_VARIABLE = b"SNAPCACHE_REMOTE_TOKEN"
# Callers have limits of their own, which obstore's shorter ones would override.
_REQUEST_TIME = timedelta(hours=1)
_RETRY: RetryConfig = {
    "max_retries": 2,
    "backoff": {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=0.3)},
}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_SERVICE_ACCOUNT",
    "az": "the AZURE_STORAGE_* variables",
    "file": "the folder's permissions",
}


def open_object_store(address: Address, environment: Mapping[bytes, bytes]) -> ObjectStore:
    """The cloud stores read their credentials from this process's own environment."""
    if lacks_credentials(address, environment):
        raise RemoteError(
            f"has no credentials; set {_CREDENTIALS[address.scheme]}, "
            "or AWS_SKIP_SIGNATURE=true for a public bucket"
        )
    if address.scheme == FILE:
        if not os.path.isdir(address.path):
            raise RemoteError("is no folder that exists; create or mount it")
        with translated(address):
            return LocalStore(address.path)
    options: ClientConfig = {
        "timeout": _REQUEST_TIME,
        "connect_timeout": _REQUEST_TIME,
        "user_agent": f"snapcache/{__version__}",
    }
    if address.scheme == "http" or endpoint_of(address, environment).startswith(b"http://"):
        options["allow_http"] = True
    if address.scheme in SERVED and (token := environment.get(TOKEN_VARIABLE, b"").strip()):
        if not re.fullmatch(rb"[!-~]+", token):
            raise RemoteError(f"needs a {TOKEN_VARIABLE.decode()} of visible ASCII characters")
        options["default_headers"] = {"authorization": f"Bearer {token.decode()}"}
    with translated(address):
        if address.scheme in SERVED:
            # from_url would take some https hosts for a cloud's.
            return HTTPStore(address.url, client_options=options, retry_config=_RETRY)
        return from_url(address.url, client_options=options, retry_config=_RETRY)


@contextmanager
def translated(address: Address, *, writing: bool = False) -> Iterator[None]:
    try:
        yield
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise _failure(error, address, writing=writing) from None


def _failure(error: Exception, address: Address, *, writing: bool) -> RemoteError:
    """obstore gives the status only within its text."""
    text = "timed out" if isinstance(error, TimeoutError) else str(error)
    found = re.search(r"status code: (\d{3})", text)
    status = int(found[1]) if found else 0
    if re.search("NoSuchBucket|ContainerNotFound", text):
        return RemoteError(f"has no bucket named {address.host}; create it, or mend the name")
    if status in (401, 403) or re.search("InvalidAccessKeyId|ExpiredToken|os error 13", text):
        remedy = _CREDENTIALS.get(address.scheme, TOKEN_VARIABLE.decode())
        code = re.search(r"<Code>(\w+)</Code>", text)
        cause = code[1] if code else status or "permission denied"
        what = "to let these credentials write" if writing else "the credentials"
        return RemoteError(f"refused {what} ({cause}); check {remedy}")
    if status == 404 or isinstance(error, FileNotFoundError | exceptions.NotFoundError):
        return MissingError("answered 404; check its URL")
    if status == 413:
        return RemoteError("refused an object as too large (413); raise the server's --max-body")
    if status:
        kind = DownError if status >= 500 or status in (408, 429) else RemoteError
        return kind(f"answered {status}")
    if "redirect without LOCATION" in text:
        return RemoteError("is in another region; set AWS_REGION")
    if certificate := re.search(r"InvalidCertificate\(\s*(\w+)", text):
        return RemoteError(
            f"has a certificate that is not trusted ({certificate[1]}); "
            "name its authority in SSL_CERT_FILE"
        )
    return DownError(f"can't be used ({_innermost_cause(text)})")


def _innermost_cause(text: str) -> str:
    for pattern, words in (
        ("TimedOut|timed out", "it timed out"),
        ("dns error", "its name is unknown"),
        ("IncompleteBody|IncompleteMessage|UnexpectedEof", "the connection was cut"),
    ):
        if re.search(pattern, text):
            return words
    messages = re.findall(r'message: "([^"]+)"', text)
    return str(messages[-1]).lower() if messages else text.partition("\n")[0][:200]
