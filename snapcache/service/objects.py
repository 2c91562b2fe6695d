"""Answers GET, HEAD, PUT and DELETE for one object, with bodies streamed both ways."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from snapcache.service.storage import Reading, Storage
from snapcache_store.digest import digest_bytes

BINARY = "application/octet-stream"
# The name of a route whose answer to a GET is a client's hit or miss.
LOOKUP = "lookup"

_IDLE_SECONDS = 60
_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")


class Objects:
    def __init__(self, storage: Storage, max_body: int) -> None:
        self.storage = storage
        self._max_body = max_body

    async def answer(self, request: Request, key: str) -> Response:
        if request.method == "PUT":
            await self.storage.write(key, self.body(request))
            return Response(status_code=201)
        if request.method == "DELETE":
            await self.storage.delete(key)
            return Response(status_code=204)
        if request.method == "HEAD":
            if (size := await self.storage.size(key)) is None:
                raise missing()
            return Response(headers={"content-length": str(size)}, media_type=BINARY)
        return await self._get(request, key)

    async def body(self, request: Request) -> AsyncIterator[bytes]:
        too_large = HTTPException(413, f"a body may hold at most {self._max_body:,} bytes")
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise too_large
        size, pieces = 0, request.stream()
        while True:
            try:
                async with asyncio.timeout(_IDLE_SECONDS):
                    piece = await anext(pieces, b"")
            except TimeoutError:
                raise HTTPException(408, f"the body paused for {_IDLE_SECONDS} s") from None
            if not piece:
                return
            if (size := size + len(piece)) > self._max_body:
                raise too_large
            yield piece

    async def _get(self, request: Request, key: str) -> Response:
        span = _span(request.headers.get("range", ""))
        reading = await self.storage.read(key, *(span or (0, None)))
        if reading is None:
            raise missing()
        if span is None:
            return Download(reading.pieces, reading.size)
        return await _part(reading)


class Download(StreamingResponse):
    """Closes its source even when the client leaves early."""

    def __init__(
        self,
        pieces: AsyncGenerator[bytes],
        size: int,
        headers: Mapping[str, str] | None = None,
        status: int = 200,
    ) -> None:
        # A browser that has shown the status page sends its token here too.
        own = {"content-length": str(size), "x-content-type-options": "nosniff"}
        super().__init__(pieces, status, {**own, **(headers or {})}, BINARY)
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._pieces.aclose()


def missing() -> HTTPException:
    return HTTPException(404, "there is no such object")


def opaque_key(namespace: str, *names: str) -> str:
    """Hashed, so that whatever a client calls its object, the file's name is safe."""
    digest = digest_bytes(repr(names).encode()).hex()
    return f"{namespace}/{digest[:2]}/{digest[2:]}"


def _span(header: str) -> tuple[int, int | None] | None:
    """HTTP lets a server ignore any other kind of range."""
    match = _RANGE.fullmatch(header)
    if not match or (match[2] and int(match[2]) < int(match[1])):
        return None
    return int(match[1]), int(match[2]) + 1 if match[2] else None


async def _part(reading: Reading) -> Response:
    size, start, end, pieces = reading
    if start >= size:
        await pieces.aclose()
        raise HTTPException(416, "the range is past the end", {"content-range": f"bytes */{size}"})
    return Download(pieces, end - start, {"content-range": f"bytes {start}-{end - 1}/{size}"}, 206)
