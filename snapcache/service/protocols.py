"""The routes of snapcache's own protocol, and of ccache's and Bazel's."""

from __future__ import annotations

import hashlib
import re
from collections.abc import AsyncIterator

from blake3 import blake3
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from snapcache.service.objects import Objects, opaque_key
from snapcache.team import layout


def snapcache_routes(objects: Objects) -> list[Route]:
    async def listing(request: Request) -> Response:
        folder, limit = request.path_params["folder"], request.path_params["limit"]
        is_limit = re.fullmatch("[1-9][0-9]{0,8}", limit) and int(limit) <= layout.MAX_LISTED
        if not layout.is_folder(folder) or not is_limit:
            raise HTTPException(400, f"name a folder, and a limit of 1 to {layout.MAX_LISTED}")
        return JSONResponse(await objects.storage.listing(folder, int(limit)))

    async def stored(request: Request) -> Response:
        if not layout.is_key(key := request.path_params["key"]):
            raise HTTPException(400, "that is no name of a record, snapshot, index or pack")
        return await objects.answer(request, key)

    return [
        Route(f"/{layout.ROOT}/list/{{limit}}/{{folder:path}}", listing),
        Route(f"/{layout.ROOT}/{{key:path}}", stored, methods=["GET", "PUT"]),
    ]


def ccache_routes(objects: Objects) -> list[Route]:
    async def stored(request: Request) -> Response:
        return await objects.answer(request, opaque_key("ccache", request.path_params["key"]))

    return [Route("/ccache/{key:path}", stored, methods=["GET", "PUT", "DELETE"])]


def bazel_routes(objects: Objects) -> list[Route]:
    async def action(request: Request) -> Response:
        return await objects.answer(request, opaque_key("bazel", "ac", _digest_in(request)))

    async def content(request: Request) -> Response:
        digest = _digest_in(request)
        key = opaque_key("bazel", "cas", digest)
        if request.method != "PUT":
            return await objects.answer(request, key)
        await objects.storage.write(key, _checked(objects.body(request), digest))
        return Response(status_code=201)

    return [
        Route("/ac/{digest}", action, methods=["GET", "PUT"]),
        Route("/cas/{digest}", content, methods=["GET", "PUT"]),
    ]


def _digest_in(request: Request) -> str:
    digest: str = request.path_params["digest"].lower()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise HTTPException(400, "a digest is 64 hex digits, of SHA-256 or BLAKE3")
    return digest


async def _checked(pieces: AsyncIterator[bytes], digest: str) -> AsyncIterator[bytes]:
    """The request does not say which of Bazel's two digest functions named it."""
    by_sha256, by_blake3 = hashlib.sha256(), blake3()
    async for piece in pieces:
        by_sha256.update(piece)
        by_blake3.update(piece)
        yield piece
    if digest not in (by_sha256.hexdigest(), by_blake3.hexdigest()):
        raise HTTPException(400, "the body does not have that digest")
