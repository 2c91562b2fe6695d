"""The routes of snapcache's own protocol."""

from __future__ import annotations

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from snapcache.service.objects import Objects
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
