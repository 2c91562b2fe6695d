"""The ASGI application: every protocol's routes, behind the tokens."""

from __future__ import annotations

import logging
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from snapcache.service.access import Tokens
from snapcache.service.metrics import Metrics
from snapcache.service.objects import Objects
from snapcache.service.protocols import bazel_routes, ccache_routes, snapcache_routes
from snapcache.service.storage import Storage, StorageError
from snapcache.service.turbo import turbo_routes

_PROTOCOLS = {
    "snapcache": snapcache_routes,
    "turbo": turbo_routes,
    "ccache": ccache_routes,
    "bazel": bazel_routes,
}
_log = logging.getLogger(__name__)


def make_app(storage: Storage, tokens: Tokens, max_body: int) -> Starlette:
    metrics, objects = Metrics(storage), Objects(storage, max_body)

    async def health(_: Request) -> Response:
        await storage.check()
        return PlainTextResponse("ok\n")

    async def figures(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    routes = [Route("/healthz", health), Route("/metrics", figures)]
    for protocol, routes_of in _PROTOCOLS.items():
        for route in routes_of(objects):
            route.app = metrics.measured(_guarded(route.app, tokens), protocol)
            routes.append(route)
    failures = (HTTPException, StorageError, ClientDisconnect)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _answer_failure))
    app.router.redirect_slashes = False
    return app


def _guarded(app: ASGIApp, tokens: Tokens) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        writing = scope["method"] in ("PUT", "DELETE")
        if refusal := tokens.refusal(Headers(scope=scope), writing=writing):
            await _failure(*refusal)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guard


async def _answer_failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _failure(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, ClientDisconnect):
        return _failure(400, "the body was cut short")
    _log.error("the storage failed: %s", error)
    return _failure(503, "the storage failed; the server's log says how")


def _failure(status: int, message: str) -> Response:
    """Turborepo wants a code and a message, at the top or under `error` by its release."""
    fields = {"code": HTTPStatus(status).name.lower(), "message": message}
    challenge = {"www-authenticate": 'Basic realm="snapcache"'} if status == 401 else None
    return JSONResponse({**fields, "error": fields}, status, challenge)
