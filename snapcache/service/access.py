"""Decides who may read, and who may write."""

from __future__ import annotations

import base64
import hmac
import ipaddress
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Refusal(NamedTuple):
    status: int
    message: str


class Tokens(NamedTuple):
    """A write token may read too. With none at all, whoever is on this machine may do both."""

    read: Sequence[bytes]
    write: Sequence[bytes]

    @property
    def are_set(self) -> bool:
        return bool(self.read or self.write)

    def refusal(self, headers: Mapping[str, str], *, writing: bool) -> Refusal | None:
        if not self.are_set:
            # A web page can point a name of its own at 127.0.0.1, but can't forge this header.
            if is_loopback(_host_in(headers.get("host", "localhost"))):
                return None
            return Refusal(403, "without tokens, this server answers only to a loopback address")
        token = _token_in(headers.get("authorization", ""))
        if _is_among(token, self.write):
            return None
        if not _is_among(token, self.read):
            return Refusal(401, "the token is wrong" if token else "a token is required")
        return Refusal(403, "this token may only read") if writing else None

    def right_of(self, headers: Mapping[str, str]) -> str | None:
        """The kind of a request's token, or "" where none is needed. None if it may not read."""
        if self.refusal(headers, writing=False):
            return None
        if not self.are_set:
            return ""
        return "read" if self.refusal(headers, writing=True) else "write"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_in(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


def _token_in(header: str) -> bytes:
    """A bearer token, or the password of basic authentication."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _is_among(token: bytes, tokens: Sequence[bytes]) -> bool:
    return any(hmac.compare_digest(token, known) for known in tokens)
