"""The route of Nx's self-hosted remote cache."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from snapcache.service.objects import LOOKUP, Objects, opaque_key


def nx_routes(objects: Objects) -> list[Route]:
    async def output(request: Request) -> Response:
        key = opaque_key("nx", request.path_params["hash"])
        if request.method != "PUT":
            return await objects.answer(request, key)
        # Of two uploads that overlap, both pass, and the later one stays whole.
        if await objects.storage.size(key) is not None:
            raise HTTPException(409, "an output with that hash is stored, and is not replaced")
        await objects.storage.write(key, objects.body(request))
        return Response()  # Nx takes 201 for an error

    return [Route("/v1/cache/{hash}", output, methods=["GET", "PUT"], name=LOOKUP)]


def nx_failure(method: str, status: int, message: str) -> Response:
    """Nx fails the build on any status but these, and on a 401 of any other content type."""
    if status not in (401, 403, 404, 409):
        status = 403 if method == "PUT" else 404
    return Response(message, status, {"content-type": "text/plain"})
