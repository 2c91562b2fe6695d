"""The routes of sccache: as much of WebDAV as it uses.

Objects are stored under their whole paths. So every folder exists, and none can be listed.
"""

from __future__ import annotations

from email.utils import formatdate
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from snapcache.service.failures import json_failure
from snapcache.service.objects import LOOKUP, Objects, missing, opaque_key

# sccache reads and writes this when it starts, to learn what its token allows.
_PROBE = ".sccache_check"
# sccache wants a time, but has no use for it.
_PROPERTIES = """<?xml version="1.0" encoding="utf-8"?>
<D:multistatus xmlns:D="DAV:"><D:response><D:href>{path}</D:href><D:propstat><D:prop>
<D:getlastmodified>{time}</D:getlastmodified>
<D:getcontentlength>{size}</D:getcontentlength>
<D:resourcetype>{kind}</D:resourcetype>
</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>
"""


def sccache_routes(objects: Objects) -> list[Route]:
    async def stored(request: Request) -> Response:
        return await objects.answer(request, _key_of(request))

    async def folder(_: Request) -> Response:
        return Response(status_code=201)

    async def properties(request: Request) -> Response:
        path = request.scope["path"]
        is_folder = path.endswith("/") or path == "/sccache"
        if (size := 0 if is_folder else await objects.storage.size(_key_of(request))) is None:
            raise missing()
        kind = "<D:collection/>" if is_folder else ""
        text = _PROPERTIES.format(
            path=quote(path), time=formatdate(usegmt=True), size=size, kind=kind
        )
        return Response(text, 207, media_type="application/xml; charset=utf-8")

    return [
        Route(f"/sccache/{_PROBE}", stored, methods=["GET", "PUT"]),
        Route(f"/sccache/{{prefix:path}}/{_PROBE}", stored, methods=["GET", "PUT"]),
        Route("/sccache/{key:path}", stored, methods=["GET", "PUT"], name=LOOKUP),
        Route("/sccache/{key:path}", folder, methods=["MKCOL"]),
        Route("/sccache/{key:path}", properties, methods=["PROPFIND"]),
        Route("/sccache", properties, methods=["PROPFIND"]),
    ]


def sccache_failure(method: str, status: int, message: str) -> Response:
    """If its first read meets a fault, sccache does not start, and every compilation fails."""
    return json_failure(method, 404 if (method, status) == ("GET", 503) else status, message)


def _key_of(request: Request) -> str:
    return opaque_key("sccache", *filter(None, request.scope["path"].split("/")[2:]))
