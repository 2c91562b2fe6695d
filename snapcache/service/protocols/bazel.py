"""The routes of Bazel's HTTP cache: action results, and the blobs that they name."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from blake3 import blake3
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from snapcache.service.objects import BINARY, LOOKUP, Objects, missing, opaque_key
from snapcache.service.protocols.bazel_messages import Blob, Kind, MalformedError, Scanner
from snapcache.service.storage import Storage

# A client may take it for granted that a cache has the empty blob.
_EMPTY = (hashlib.sha256().hexdigest(), blake3().hexdigest())
_CHECKS_AT_ONCE = 32
_MAX_FOLDERS = 100_000


def bazel_routes(objects: Objects) -> list[Route]:
    async def action(request: Request) -> Response:
        # A prefix keeps action results apart. Blobs are checked by their content, and so shared.
        prefix = filter(None, request.path_params.get("prefix", "").split("/"))
        key = opaque_key("bazel", "ac", _digest_in(request), *prefix)
        if request.method != "PUT" and not await _is_usable(objects.storage, key):
            raise missing()
        return await objects.answer(request, key)

    async def content(request: Request) -> Response:
        digest = _digest_in(request)
        if request.method == "PUT":
            await objects.storage.write(_blob_key(digest), _checked(objects.body(request), digest))
            return Response(status_code=201)
        if digest in _EMPTY:
            return Response(media_type=BINARY)
        return await objects.answer(request, _blob_key(digest))

    return [
        route
        for prefix in ("", "/{prefix:path}")
        for route in (
            Route(prefix + "/ac/{digest}", action, methods=["GET", "PUT"], name=LOOKUP),
            Route(prefix + "/cas/{digest}", content, methods=["GET", "PUT"]),
        )
    ]


async def _is_usable(storage: Storage, key: str) -> bool:
    """Whether an action result is there with every blob that it names, at any depth.

    Bazel downloads them later, and before 7.4 it can't recover if one is gone. In a folder this
    counts as a use of each, so they are the last to be evicted.
    """
    folders: set[Blob] = set()
    unread = [(key, Kind.ACTION_RESULT)]
    while unread:
        key, kind = unread.pop()
        if not (reading := await storage.read(key)):
            return False
        scanner = Scanner(kind, reading.size)
        async with aclosing(reading.pieces) as pieces:
            async for piece in pieces:
                try:
                    blobs = {blob for blob in scanner.feed(piece) if blob.digest not in _EMPTY}
                except MalformedError:
                    # ccache's `layout=bazel` keeps entries of its own format under /ac/.
                    return kind is Kind.ACTION_RESULT and not scanner.has_found
                if not await _are_stored(storage, [b for b in blobs if b.kind is Kind.FILE]):
                    return False
                new = {blob for blob in blobs if blob.kind is not Kind.FILE} - folders
                folders |= new
                if len(folders) > _MAX_FOLDERS:
                    return False
                unread += [(_blob_key(blob.digest), blob.kind) for blob in new]
    return True


async def _are_stored(storage: Storage, blobs: Sequence[Blob]) -> bool:
    for start in range(0, len(blobs), _CHECKS_AT_ONCE):
        some = blobs[start : start + _CHECKS_AT_ONCE]
        sizes = await asyncio.gather(*(storage.size(_blob_key(blob.digest)) for blob in some))
        if sizes != [blob.size for blob in some]:
            return False
    return True


def _blob_key(digest: str) -> str:
    return opaque_key("bazel", "cas", digest)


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
