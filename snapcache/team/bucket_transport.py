"""The requests to a bucket or a folder, which obstore makes."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import obstore

from snapcache.team.address import FILE
from snapcache.team.connection import Connector, translated
from snapcache.team.errors import BusyError, DownError, MissingError, RemoteError
from snapcache.team.failures import too_large
from snapcache.team.layout import ROOT
from snapcache.team.listing import PAGE_SIZE
from snapcache.team.transport import PIECE_SIZE, Head

if TYPE_CHECKING:
    from obstore import GetOptions


class BucketTransport:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._address = connector.address
        self._store = connector.open(retries=0)
        self._switching = threading.Lock()

    def get(self, key: str, limit: int, start: int | None) -> Iterator[bytes]:
        options: GetOptions = {} if start is None else {"range": (start, start + limit)}
        try:
            with self._translated():
                found = obstore.get(self._store, f"{ROOT}/{key}", options=options)
                if found.range[1] - found.range[0] > limit:
                    raise too_large(limit)
                yield from found.stream(PIECE_SIZE)
        except MissingError:
            raise
        except RemoteError as error:
            # Each kind of store has its own complaint about a range that starts past the end.
            is_suspect = self._address.scheme == FILE or not isinstance(error, DownError)
            if start is None or not is_suspect or self.head(key).size > start:
                raise

    def head(self, key: str) -> Head:
        with self._translated():
            found = obstore.head(self._store, f"{ROOT}/{key}")
        return Head(found["size"], found["last_modified"].timestamp())

    def put(self, key: str, data: bytes) -> None:
        with self._translated(writing=True):
            obstore.put(self._store, f"{ROOT}/{key}", data, use_multipart=False)

    def pages(self, folder: str, limit: int) -> Iterator[list[tuple[str, int]]]:
        with self._translated():
            for page in obstore.list(self._store, f"{ROOT}/{folder}", chunk_size=PAGE_SIZE):
                yield [(item["path"][len(ROOT) + 1 :], item["size"]) for item in page]

    @contextmanager
    def _translated(self, *, writing: bool = False) -> Iterator[None]:
        try:
            with translated(self._address, writing=writing):
                yield
        except BusyError as error:
            with self._switching:
                if relay := self._connector.relay:
                    raise BusyError(str(error), relay.delay) from None
                # Only through a relay can the next answer's Retry-After be read.
                if self._connector.start_relay():
                    self._store = self._connector.open(retries=0)
            raise
