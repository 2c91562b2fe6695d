"""Decides which proxy a request goes through, by the variables that curl and obstore read."""

from __future__ import annotations

import os
from binascii import b2a_base64
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from snapcache.team.errors import RemoteError


class Proxy(NamedTuple):
    host: str
    port: int
    has_tls: bool
    headers: dict[str, str]


def proxy_for(url: SplitResult, environment: Mapping[bytes, bytes]) -> Proxy | None:
    name, text = _first_set(environment, f"{url.scheme}_proxy", "all_proxy")
    exceptions = _first_set(environment, "no_proxy")[1].lower().split(",")
    if not text or any(_covers(pattern.strip(), url.hostname or "") for pattern in exceptions):
        return None
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        if parts.scheme in ("http", "https") and parts.hostname:
            headers = {}
            if parts.username:
                pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
                headers["proxy-authorization"] = f"Basic {b2a_base64(pair).decode().strip()}"
            has_tls = parts.scheme == "https"
            return Proxy(parts.hostname, parts.port or (443 if has_tls else 80), has_tls, headers)
    raise RemoteError(f"can't be reached through {name}; that must be http://HOST:PORT")


def _first_set(environment: Mapping[bytes, bytes], *names: str) -> tuple[str, str]:
    for name in names:
        for spelling in (name.upper(), name):
            if value := environment.get(spelling.encode(), b"").strip():
                return spelling, os.fsdecode(value)
    return "", ""


def _covers(pattern: str, host: str) -> bool:
    if pattern in ("", "*"):
        return bool(pattern)
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith("." + pattern.lstrip("."))
    with suppress(ValueError):
        return address in ip_network(pattern.strip("[]"), strict=False)
    return False
