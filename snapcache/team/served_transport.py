"""The requests to `snapcache serve`, and to whatever stands before it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPResponse, IncompleteRead
from urllib.parse import urljoin, urlsplit

from snapcache.team.address import Address
from snapcache.team.certificates import authorities_of
from snapcache.team.errors import MissingError, RemoteError
from snapcache.team.failures import TOKEN_VARIABLE, refusal, too_large
from snapcache.team.http_client import HttpClient
from snapcache.team.http_dates import retry_delay, time_in
from snapcache.team.layout import ROOT
from snapcache.team.transport import PIECE_SIZE, Head
from snapcache.version import __version__

_MAX_LISTING_SIZE = 8 << 20
_MAX_ERROR_SIZE = 64 << 10
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 307, 308)
_PAST_THE_END = 416
_STRANGER = "does not answer as `snapcache serve` does; check its URL"


class ServedTransport:
    def __init__(self, address: Address, environment: Mapping[bytes, bytes]) -> None:
        self._address = address
        self._client = HttpClient(environment, authorities_of(address, environment))
        self._token = environment.get(TOKEN_VARIABLE.encode(), b"").strip()
        if not re.fullmatch(rb"[!-~]*", self._token):
            raise RemoteError(f"needs a {TOKEN_VARIABLE} of visible ASCII characters")

    def get(self, key: str, limit: int, start: int | None) -> Iterator[bytes]:
        span = {} if start is None else {"range": f"bytes={start}-{start + limit - 1}"}
        with self._answer("GET", key, span) as response:
            if response.status == _PAST_THE_END:
                return
            if span and response.status != 206:
                raise RemoteError("ignores the Range header; let its proxy pass that on")
            size = 0
            while size + (response.length or 0) <= limit:
                if not (piece := response.read1(PIECE_SIZE)):
                    if response.length:
                        raise IncompleteRead(b"")
                    return
                size += len(piece)
                yield piece
            raise too_large(limit)

    def head(self, key: str) -> Head:
        with self._answer("HEAD", key, {}) as response:
            size = int(response.headers.get("content-length", 0))
            return Head(size, time_in(response.headers.get("last-modified", "")))

    def put(self, key: str, data: bytes) -> None:
        with self._answer("PUT", key, {}, data) as response:
            response.read(_MAX_ERROR_SIZE)

    def pages(self, folder: str, limit: int) -> Iterator[list[tuple[str, int]]]:
        try:
            pieces = self.get(f"list/{limit}/{folder}", _MAX_LISTING_SIZE, None)
            found = json.loads(b"".join(pieces))
        except (ValueError, RecursionError, MissingError):
            found = None
        if not isinstance(found, dict) or not all(isinstance(n, int) for n in found.values()):
            raise RemoteError(_STRANGER)
        yield list(found.items())

    @contextmanager
    def _answer(
        self, method: str, key: str, headers: dict[str, str], body: bytes | None = None
    ) -> Iterator[HTTPResponse]:
        url = f"{self._address.url}/{ROOT}/{key}"
        for _ in range(_MAX_REDIRECTS):
            with self._client.request(method, url, headers | self._headers(url), body) as response:
                if response.status < 300 or (response.status == _PAST_THE_END and headers):
                    yield response
                    return
                response.read(_MAX_ERROR_SIZE)
            if response.status not in _REDIRECTS or "location" not in response.headers:
                delay = retry_delay(response.headers)
                writing = method == "PUT"
                raise refusal(self._address, response.status, "", writing=writing, delay=delay)
            url = urljoin(url, response.headers["location"])
            if urlsplit(url).scheme not in ("https", self._address.scheme):
                break
        raise RemoteError("redirects in a circle, or away from https://; check its URL")

    def _headers(self, url: str) -> dict[str, str]:
        """The token does not follow a redirect to another server."""
        headers = {"user-agent": f"snapcache/{__version__}"}
        if self._token and urlsplit(url)[:2] == self._address[:2]:
            headers["authorization"] = f"Bearer {self._token.decode()}"
        return headers
