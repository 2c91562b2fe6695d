"""Puts a remote's failures into words, and decides which are worth another try."""

from __future__ import annotations

import re

from snapcache.team.address import AZURE, FILE, GOOGLE, S3, Address
from snapcache.team.certificates import AWS_VARIABLE, SYSTEM_VARIABLE
from snapcache.team.errors import (
    BusyError,
    DownError,
    MissingError,
    PassingError,
    RefusedEntryError,
    RemoteError,
)
from snapcache.wording import printable

TOKEN_VARIABLE = "SNAPCACHE_REMOTE_TOKEN"
# The element in which `relay.py` reports a failure of its own.
RELAYS_OWN = "SnapcacheRelay"
NO_AUTHORITIES = "No CA certificates were loaded"
_CREDENTIALS = {
    S3: "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the role or profile",
    GOOGLE: "the Google account and its roles",
    AZURE: "the Azure log-in and its roles",
    FILE: "the folder's permissions",
}
_BAD_CREDENTIALS = ("ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "TokenRefreshRequired")
_WRONG_REGION = ("IllegalLocationConstraintException", "PermanentRedirect")
_TOKEN_REQUEST = "token request|/latest/(api|meta-data)/"
_MAX_QUOTED = 200


def refusal(
    address: Address, status: int, body: str, *, writing: bool, delay: float = 0
) -> RemoteError:
    """For an answer that is no success. `delay` is what its Retry-After asks for."""
    code, region = _element("Code", body), _element("Region", body)
    answered = f"answered {status} ({code})" if code else f"answered {status}"
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return RemoteError(
            f"has no bucket named {address.host} ({code}); make it, or mend the name"
        )
    if region or code in _WRONG_REGION:
        return RemoteError(f"is in another region ({code}); set AWS_REGION{region and '='}{region}")
    if code == "RequestTimeTooSkewed":
        return RemoteError(f"{answered}; set this machine's clock")
    if status in (401, 403) or code in _BAD_CREDENTIALS:
        return _denied(address, code or str(status), writing=writing)
    if status == 404:
        return MissingError(f"{answered}; check its URL")
    if status == 413:
        return RemoteError("refused an object as too large (413); raise the server's --max-body")
    if status in (429, 503):
        return BusyError(f"is busy: it {answered}", delay)
    if status >= 500 or status == 408 or code == "RequestTimeout":
        return PassingError(answered)
    message = _element("Message", body)
    return RemoteError(f"{answered}: {message.rstrip('.')}" if message else answered)


def failure_in(text: str, address: Address, *, writing: bool) -> RemoteError:
    """For one of obstore's errors, which gives the status and the body only within its text."""
    if found := re.search(r"status code: (\d{3})", text):
        status, body = int(found[1]), text[found.end() :]
        if relayed := _element(RELAYS_OWN, body):
            return (PassingError if status >= 500 else RemoteError)(relayed)
        if status < 500 and status != 429 and re.search(_TOKEN_REQUEST, text[: found.start()]):
            code = re.search(r'"error": ?"(\w+)"', body)
            return _denied(address, f"{code[1] if code else status} at the log-in", writing=False)
        return refusal(address, status, body, writing=writing)
    if "redirect without LOCATION" in text:
        # obstore drops the body of this answer, which S3 gives for one cause only.
        return refusal(address, 301, "<Code>PermanentRedirect</Code>", writing=writing)
    if "os error 13" in text:
        return _denied(address, "permission denied", writing=writing)
    variable = AWS_VARIABLE if address.scheme == S3 else SYSTEM_VARIABLE
    if "CaUsedAsEndEntity" in text:
        return RemoteError(
            "has a self-signed certificate that is not trusted; "
            + (f"name it in {variable}. If it is named, " if address.scheme == S3 else "")
            + f"make it again with `-addext basicConstraints=CA:FALSE`, and name that in {variable}"
        )
    if certificate := re.search(r"InvalidCertificate\(\s*(\w+)", text):
        return untrusted(certificate[1], variable)
    if NO_AUTHORITIES in text:
        return RemoteError(
            f"can't be checked, as this host has no CA file; "
            f"install ca-certificates, or set {variable}"
        )
    kind = DownError if address.scheme == FILE else PassingError
    return kind(f"can't be used ({_innermost_cause(text)})")


def untrusted(cause: str, variable: str) -> RemoteError:
    """`cause` is in OpenSSL's words or rustls's. No list of authorities mends a name or a date."""
    if re.search("mismatch|NotValidForName", cause):
        remedy = "use a name that its subjectAltName lists"
    elif re.search("expired|not yet valid|NotValidYet", cause, re.I):
        remedy = "renew it, or set this machine's clock"
    else:
        remedy = f"name it or its authority in {variable}"
    return RemoteError(f"has a certificate that is not trusted ({cause.rstrip('.')}); {remedy}")


def too_large(limit: int) -> RefusedEntryError:
    return RefusedEntryError(f"holds an object of more than {limit >> 20} MiB")


def quoted(text: str) -> str:
    """Another program's words, fit for one line of a warning."""
    return printable(" ".join(text.split())[:_MAX_QUOTED])


def _denied(address: Address, cause: str, *, writing: bool) -> RemoteError:
    what = "to let these credentials write" if writing else "the credentials"
    remedy = _CREDENTIALS.get(address.scheme, TOKEN_VARIABLE)
    return RemoteError(f"refused {what} ({cause}); check {remedy}")


def _element(name: str, body: str) -> str:
    found = re.search(f"<{name}>([^<]*)</{name}>", body)
    return quoted(found[1]) if found else ""


def _innermost_cause(text: str) -> str:
    for pattern, words in (
        ("TimedOut|timed out", "it timed out"),
        ("dns error", "its name is unknown"),
        ("IncompleteBody|IncompleteMessage|UnexpectedEof", "the connection was cut"),
    ):
        if re.search(pattern, text):
            return words
    messages = re.findall(r'message: "([^"]+)"', text)
    return quoted(messages[-1].lower() if messages else text.partition("\n")[0])
