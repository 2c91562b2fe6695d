"""Where a remote is, as people type it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

FILE, S3, GOOGLE, AZURE = "file", "s3", "gs", "az"
SERVED = ("http", "https")
_SCHEMES = (FILE, S3, GOOGLE, AZURE, *SERVED)
_MAX_LENGTH = 2000
_ENDPOINT_VARIABLES = {
    S3: (b"AWS_ENDPOINT_URL_S3", b"AWS_ENDPOINT_URL", b"AWS_ENDPOINT"),
    GOOGLE: (b"GOOGLE_BASE_URL",),
    AZURE: (b"AZURE_STORAGE_ENDPOINT", b"AZURE_ENDPOINT"),
}


class Address(NamedTuple):
    scheme: str
    host: str  # or the bucket
    path: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{quote(os.fsencode(self.path))}"


def parse_address(text: str) -> Address:
    """Raises ValueError with what it must be. That never repeats the text: it may hold a secret."""
    text = text.strip()
    if len(text) > _MAX_LENGTH or not text.isprintable():
        raise ValueError(f"one line of at most {_MAX_LENGTH:,} characters")
    if text.startswith("/"):
        return Address(FILE, "", os.path.normpath(text))
    try:
        parts = urlsplit(text)
        _ = parts.port
    except ValueError:
        raise ValueError("a URL with a valid host and port") from None
    path = unquote(parts.path).rstrip("/")
    if parts.scheme not in _SCHEMES or "://" not in text or not path.isprintable():
        raise ValueError("a URL that starts with s3://, gs://, az://, file://, http:// or https://")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("a URL without a password, ? or #; credentials go in the environment")
    if parts.scheme == FILE:
        if parts.netloc not in ("", "localhost") or not path:
            raise ValueError("an absolute path with three slashes, such as file:///mnt/cache")
        return Address(FILE, "", os.path.normpath(path))
    if not parts.hostname or " " in parts.netloc or {"", ".", ".."} & set(path.split("/")[1:]):
        raise ValueError("a URL with a host or bucket, and a plain path")
    host = parts.netloc.lower() if parts.scheme in SERVED else parts.netloc
    return Address(parts.scheme, host, path)


def endpoint_of(address: Address, environment: Mapping[bytes, bytes]) -> bytes:
    """The server behind a bucket's address, if it is not the cloud's own."""
    names = _ENDPOINT_VARIABLES.get(address.scheme, ())
    return next(filter(None, (environment.get(name, b"").strip() for name in names)), b"")
