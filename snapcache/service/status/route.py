"""Serves the status page at `/`."""

from __future__ import annotations

import base64
import hashlib
import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from snapcache.service.status.census import Census
from snapcache.service.status.history import SPANS, History
from snapcache.service.status.page import STYLE, page
from snapcache.service.storage import Storage

_STYLE_DIGEST = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
_HEADERS = {
    # A second guard, should a client's text ever get through as markup.
    "content-security-policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "refresh": "60",
}


def status_route(history: History, storage: Storage) -> Route:
    census, started = Census(storage), time.time()
    spans = {span.name: span for span in SPANS}

    async def status(request: Request) -> Response:
        if not (span := spans.get(request.query_params.get("last", "hour"))):
            raise HTTPException(400, f"`last` must be one of {', '.join(spans)}")
        stored = await census.stored()
        return HTMLResponse(page(history, stored, span, started, time.time()), headers=_HEADERS)

    return Route("/", status)


def status_failure(method: str, status: int, message: str) -> Response:
    remedy = "; sign in with any user name, and the read token as the password" * (status == 401)
    return PlainTextResponse(f"snapcache: {message}{remedy}\n", status)
