"""The routes of ccache and Gradle, which put and get objects under names of their own."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from snapcache.service.objects import LOOKUP, Objects, opaque_key


def ccache_routes(objects: Objects) -> list[Route]:
    return [_route(objects, "ccache", ["GET", "PUT", "DELETE"])]


def gradle_routes(objects: Objects) -> list[Route]:
    return [_route(objects, "gradle", ["GET", "PUT"])]


def _route(objects: Objects, tool: str, methods: list[str]) -> Route:
    async def stored(request: Request) -> Response:
        return await objects.answer(request, opaque_key(tool, request.path_params["key"]))

    return Route(f"/{tool}/{{key:path}}", stored, methods=methods, name=LOOKUP)
