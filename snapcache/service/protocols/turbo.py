"""The routes of Turborepo's remote cache."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from snapcache.service.objects import LOOKUP, Download, Objects, missing, opaque_key

# The headers to echo stand in front of the artifact, so that the two are stored in one step.
_FRONT_SIZE = 1024
_ECHOED = ("x-artifact-duration", "x-artifact-tag", "x-artifact-sha", "x-artifact-dirty-hash")
# After a preflight, turbo sends its token only if the answer allows that header. No origin is
# allowed, so a web page gains nothing by asking.
_PREFLIGHT = {
    "access-control-allow-methods": "GET, HEAD, PUT, POST, OPTIONS",
    "access-control-allow-headers": ", ".join(
        ("Authorization", "Content-Type", "User-Agent", *_ECHOED)
    ),
}


def turbo_routes(objects: Objects) -> list[Route]:
    async def status(_: Request) -> Response:
        return JSONResponse({"status": "enabled"})

    async def events(_: Request) -> Response:
        return Response()  # its usage figures, which we have no use for

    async def preflight(_: Request) -> Response:
        return Response(headers=_PREFLIGHT)

    async def artifact(request: Request) -> Response:
        team = request.query_params.get("teamId") or request.query_params.get("slug", "")
        key = opaque_key("turbo", team, request.path_params["hash"])
        if request.method == "PUT":
            await objects.storage.write(key, _joined(_front(request), objects.body(request)))
            return JSONResponse({"urls": [request.url.path]}, 202)
        is_head = request.method == "HEAD"
        if not (reading := await objects.storage.read(key, 0, _FRONT_SIZE if is_head else None)):
            raise missing()
        first = await anext(reading.pieces, b"")
        try:
            stored = json.loads(first[:_FRONT_SIZE])
            headers = {name: str(stored[name]) for name in _ECHOED if name in stored}
        except (ValueError, TypeError):
            await reading.pieces.aclose()
            raise missing() from None
        rest = _joined(first[_FRONT_SIZE:], reading.pieces)
        return Download(rest, reading.size - _FRONT_SIZE, headers)

    return [
        Route("/v8/artifacts/status", status),
        Route("/v8/artifacts/events", events, methods=["POST"]),
        Route("/v8/artifacts/{hash}", artifact, methods=["GET", "PUT"], name=LOOKUP),
        Route("/v8/artifacts/{hash}", preflight, methods=["OPTIONS"]),
    ]


def _front(request: Request) -> bytes:
    text = json.dumps({name: request.headers[name] for name in _ECHOED if name in request.headers})
    if len(text) > _FRONT_SIZE:
        raise HTTPException(400, f"the x-artifact headers may hold at most {_FRONT_SIZE} bytes")
    return text.encode().ljust(_FRONT_SIZE)


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    yield first
    async for piece in rest:
        yield piece
