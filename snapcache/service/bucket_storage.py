"""Objects in a bucket. The service then keeps no state, so any number of them can share one."""

from __future__ import annotations

import asyncio
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import obstore

from snapcache.service.storage import PIECE_SIZE, Reading, StorageError, Usage
from snapcache.team.address import Address
from snapcache.team.connection import open_object_store, translated
from snapcache.team.errors import MissingError, RemoteError
from snapcache.team.layout import INDEXES, ROOT
from snapcache.team.listing import PAGE_SIZE, FirstKeys

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult

_ANSWER_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 1 << 20
# An upload to the bucket holds parts of 5 MiB in memory.
_UPLOADS_AT_ONCE = 8
_PARTS_AT_ONCE = 2
# A thousand requests to S3.
_MAX_COUNTED = 1_000_000


class BucketStorage:
    def __init__(self, address: Address, environment: Mapping[bytes, bytes]) -> None:
        self._address = address
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        with self._failures():
            self._store = open_object_store(address, environment)

    async def check(self) -> None:
        # A listing tells a missing bucket from a missing key.
        await self.listing(f"{INDEXES}/none", 1)

    async def size(self, key: str) -> int | None:
        with self._failures(), suppress(MissingError), translated(self._address):
            async with asyncio.timeout(_ANSWER_SECONDS):
                return (await obstore.head_async(self._store, f"{ROOT}/{key}"))["size"]
        return None

    async def read(self, key: str, start: int = 0, end: int | None = None) -> Reading | None:
        options: GetOptions = {}
        if start or end is not None:
            options["range"] = {"offset": start} if end is None else (start, end)
        try:
            with self._failures(), suppress(MissingError), translated(self._address):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    found = await obstore.get_async(self._store, f"{ROOT}/{key}", options=options)
                return Reading(found.meta["size"], *found.range, self._pieces(found))
        except StorageError:
            if not options or (size := await self.size(key)) is None or start < size:
                raise
            return Reading(size, start, size, self._pieces(None))
        return None

    async def write(self, key: str, pieces: AsyncIterator[bytes]) -> None:
        # Spooled first, so that a slow client holds no memory and a refused body leaves no parts.
        with self._failures(), tempfile.TemporaryFile() as spool:
            async for piece in pieces:
                await asyncio.to_thread(spool.write, piece)
            allowed = _ANSWER_SECONDS + spool.tell() / _SLOWEST_BYTES_A_SECOND
            spool.seek(0)
            with translated(self._address, writing=True):
                async with self._uploads, asyncio.timeout(allowed):
                    await obstore.put_async(
                        self._store, f"{ROOT}/{key}", spool, max_concurrency=_PARTS_AT_ONCE
                    )

    async def delete(self, key: str) -> None:
        with self._failures(), suppress(MissingError), translated(self._address, writing=True):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await obstore.delete_async(self._store, f"{ROOT}/{key}")

    async def listing(self, folder: str, limit: int) -> dict[str, int]:
        first = FirstKeys(limit)
        with self._failures(), translated(self._address):
            async with asyncio.timeout(_ANSWER_SECONDS):
                async for page in obstore.list(
                    self._store, f"{ROOT}/{folder}", chunk_size=PAGE_SIZE
                ):
                    first.add(
                        (item["path"].removeprefix(ROOT + "/"), item["size"]) for item in page
                    )
                    # The indexes are many, and only a hint to a writer.
                    if first.is_complete or folder == INDEXES:
                        break
        return first.sizes

    async def usage(self) -> Usage:
        sizes: Counter[str] = Counter()
        counted = 0
        with self._failures(), translated(self._address):
            pages = obstore.list(self._store, ROOT, chunk_size=1000)
            while page := await asyncio.wait_for(anext(pages, None), _ANSWER_SECONDS):
                if (counted := counted + len(page)) > _MAX_COUNTED:
                    return Usage(sizes, is_whole=False)
                for item in page:
                    sizes[item["path"].removeprefix(ROOT + "/").partition("/")[0]] += item["size"]
        return Usage(sizes)

    async def _pieces(self, found: GetResult | None) -> AsyncGenerator[bytes]:
        if found:
            with self._failures(), translated(self._address):
                async for piece in found.stream(PIECE_SIZE):
                    yield bytes(piece)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            raise StorageError(f"it {error}") from error
        except OSError as error:
            raise StorageError(f"a body can't be spooled ({error.strerror})") from error
