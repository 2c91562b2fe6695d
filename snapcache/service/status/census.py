"""Counts what the storage holds, in the background, and for a bucket seldom."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import NamedTuple

from snapcache.service.folder_storage import FolderStorage
from snapcache.service.protocols.tools import TOOLS
from snapcache.service.storage import Storage, StorageError, Usage

_FRESH_SECONDS = 900
_PATIENCE_SECONDS = 3
_log = logging.getLogger(__name__)


class Stored(NamedTuple):
    """Bytes by tool. A folder has a `limit`, and a bucket the time when it was `counted`."""

    sizes: dict[str, int]
    is_whole: bool
    limit: int | None = None
    evictions: int = 0
    counted: float | None = None


class Census:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._counting: asyncio.Task[None] | None = None
        self._last: Stored | str = "The bucket is being counted."
        self._due = 0.0

    async def stored(self) -> Stored | str:
        """Or else a sentence that says why there are no figures."""
        if isinstance(folder := self._storage, FolderStorage):
            return Stored(_by_tool(await folder.usage()), True, folder.max_size, folder.evictions)
        if time.monotonic() >= self._due and (not self._counting or self._counting.done()):
            self._counting = asyncio.create_task(self._count())
        if self._counting:
            await asyncio.wait([self._counting], timeout=_PATIENCE_SECONDS)
        return self._last

    async def _count(self) -> None:
        try:
            usage = await self._storage.usage()
        except StorageError as error:
            _log.error("the storage failed: %s", error)
            self._last = "The bucket can't be listed. The server's log says why."
        else:
            self._last = Stored(_by_tool(usage), usage.is_whole, counted=time.time())
            self._due = time.monotonic() + _FRESH_SECONDS


def _by_tool(usage: Usage) -> dict[str, int]:
    sizes = dict.fromkeys(TOOLS, 0)
    for folder, size in usage.sizes.items():
        sizes[folder if folder in TOOLS else "snapcache"] += size
    return sizes
