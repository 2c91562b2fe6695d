"""The ASGI application: every tool's routes and the status page, behind the tokens."""

from __future__ import annotations

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from snapcache.service.access import Tokens
from snapcache.service.failures import FAILURES, WORDING, Wording, answer_failure, failure
from snapcache.service.metrics import Metrics
from snapcache.service.objects import LOOKUP, Objects
from snapcache.service.protocols.tools import TOOLS
from snapcache.service.status.route import status_failure, status_route
from snapcache.service.status.traffic import Traffic
from snapcache.service.storage import Storage


def make_app(storage: Storage, tokens: Tokens, max_body: int) -> Starlette:
    metrics, traffic, objects = Metrics(storage), Traffic(tokens), Objects(storage, max_body)

    async def health(_: Request) -> Response:
        await storage.check()
        return PlainTextResponse("ok\n")

    async def figures(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    page = status_route(traffic.history, storage)
    page.app = _guarded(page.app, tokens, status_failure)
    routes = [Route("/healthz", health), Route("/metrics", figures), page]
    for name, tool in TOOLS.items():
        for route in tool.routes(objects):
            guarded = _guarded(route.app, tokens, tool.wording)
            watched = traffic.watched(guarded, name, is_lookup=route.name == LOOKUP)
            route.app = metrics.measured(watched, name)
            routes.append(route)
    app = Starlette(
        routes=routes,
        middleware=[Middleware(_with_one_slash)],
        exception_handlers=dict.fromkeys(FAILURES, answer_failure),
    )
    app.router.redirect_slashes = False
    return app


def _with_one_slash(app: ASGIApp) -> ASGIApp:
    """Clients append their routes to a URL that people often end with a slash."""

    async def mend(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "path": "/" + scope["path"].lstrip("/")}, receive, send)

    return mend


def _guarded(app: ASGIApp, tokens: Tokens, wording: Wording) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        scope[WORDING] = wording
        writing = scope["method"] in ("PUT", "DELETE", "MKCOL")
        if refusal := tokens.refusal(Headers(scope=scope), writing=writing):
            await failure(scope, *refusal)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guard
