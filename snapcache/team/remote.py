"""A remote's objects. Requests run on threads, so that the wait for them can be given up."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

import obstore

from snapcache.team.address import FILE, SERVED, Address
from snapcache.team.connection import open_object_store, translated
from snapcache.team.errors import DownError, MissingError, RefusedEntryError, RemoteError
from snapcache.team.layout import ROOT
from snapcache.team.wait_budget import WaitBudget

if TYPE_CHECKING:
    from obstore import GetOptions

T = TypeVar("T")

_THREADS = 8
_UPLOADS_AT_ONCE = 4
_GLANCE_SECONDS = 0.05
_PIECE_SIZE = 128 << 10
# obstore tells nothing of an upload until it ends, so one is allowed the time that this gives.
_UPLOAD_BYTES_A_SECOND = 2 << 20
_MAX_LISTING_SIZE = 8 << 20


class Remote:
    """For one thread of a process that will not fork, and will end by `os._exit`."""

    def __init__(
        self,
        address: Address,
        environment: Mapping[bytes, bytes],
        wait_budget: WaitBudget,
        progress: Callable[[int], None],
    ) -> None:
        self.address = address
        self.wait_budget = wait_budget
        self.bytes_moved = 0
        self._progress = progress
        self._threads = ThreadPoolExecutor(_THREADS)
        self._moves: deque[int] = deque()
        self._store = self._call(open_object_store, address, environment)

    def listing(self, folder: str, limit: int) -> dict[str, int]:
        """The first keys below a folder, by name, with their sizes."""
        return self._call(self._ask if self.address.scheme in SERVED else self._list, folder, limit)

    def get(self, key: str, limit: int) -> bytes:
        return self._call(self._get, key, limit)

    def get_ranges(self, ranges: Iterable[tuple[str, int, int]]) -> Iterator[bytes]:
        """In order, a few ahead. A range past its object's end comes back short."""
        return self._in_order(
            self._threads.submit(self._get, key, end - start, start) for key, start, end in ranges
        )

    def sizes(self, keys: Iterable[str]) -> list[int | None]:
        return list(self._in_order(self._threads.submit(self._size, key) for key in keys))

    def put(self, objects: Iterable[tuple[str, bytes]]) -> None:
        """Several go at once only while the line is fast enough for each to end in time."""
        pending: deque[tuple[Future[float], float]] = deque()
        at_once = 1
        for key, data in objects:
            while len(pending) >= at_once:
                future, allowed = pending.popleft()
                is_fast = self._wait(future, allowed) < allowed
                at_once = min(at_once + 1, _UPLOADS_AT_ONCE) if is_fast else 1
            allowed = len(data) / _UPLOAD_BYTES_A_SECOND
            pending.append((self._threads.submit(self._put, key, data), allowed))
        for future, allowed in pending:
            self._wait(future, allowed)

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        return self._wait(self._threads.submit(function, *arguments))

    def _in_order(self, futures: Iterable[Future[T]]) -> Iterator[T]:
        pending: deque[Future[T]] = deque()
        for future in futures:
            pending.append(future)
            if len(pending) >= _THREADS:
                yield self._wait(pending.popleft())
        while pending:
            yield self._wait(pending.popleft())

    def _wait(self, future: Future[T], overdraft: float = 0) -> T:
        while True:
            began = time.monotonic()
            is_done = bool(wait([future], _GLANCE_SECONDS).done)
            # A longer gap was this machine's own: it slept, or was stopped or starved.
            waited = min(time.monotonic() - began, 2 * _GLANCE_SECONDS)
            moved = sum(self._moves.popleft() for _ in range(len(self._moves)))
            self.bytes_moved += moved
            self._progress(moved)
            if is_done:
                future.result()  # its own failure says more than "too slow"
            self.wait_budget.note(waited, moved, is_done, overdraft)
            if is_done:
                return future.result()

    def _get(self, key: str, limit: int, start: int | None = None) -> bytes:
        options: GetOptions = {} if start is None else {"range": (start, start + limit)}
        pieces = []
        try:
            with translated(self.address):
                found = obstore.get(self._store, f"{ROOT}/{key}", options=options)
                if found.range[1] - found.range[0] > limit:
                    raise RefusedEntryError(f"holds an object of more than {limit >> 20} MiB")
                for piece in found.stream(_PIECE_SIZE):
                    pieces.append(piece)
                    self._moves.append(len(piece))
        except RemoteError as error:
            # Each kind of store has its own complaint about a range that starts past the end.
            is_suspect = self.address.scheme == FILE or not isinstance(error, DownError)
            if start is None or not is_suspect or (size := self._size(key)) is None or size > start:
                raise
        return b"".join(pieces)

    def _size(self, key: str) -> int | None:
        try:
            with translated(self.address):
                return obstore.head(self._store, f"{ROOT}/{key}")["size"]
        except MissingError:
            return None

    def _put(self, key: str, data: bytes) -> float:
        began = time.monotonic()
        with translated(self.address, writing=True):
            obstore.put(self._store, f"{ROOT}/{key}", data, use_multipart=False)
        self._moves.append(len(data))
        return time.monotonic() - began

    def _list(self, folder: str, limit: int) -> dict[str, int]:
        with translated(self.address):
            pages = obstore.list(self._store, f"{ROOT}/{folder}", chunk_size=limit)
            # A folder on disk lists in no order.
            items = pages.collect() if self.address.scheme == FILE else next(pages, [])
        return dict(sorted((item["path"][len(ROOT) + 1 :], item["size"]) for item in items)[:limit])

    def _ask(self, folder: str, limit: int) -> dict[str, int]:
        try:
            found = json.loads(self._get(f"list/{limit}/{folder}", _MAX_LISTING_SIZE))
        except (ValueError, RecursionError, MissingError):
            found = None
        if not isinstance(found, dict) or not all(isinstance(n, int) for n in found.values()):
            raise RemoteError("does not answer as `snapcache serve` does; check its URL")
        return dict(sorted(found.items())[:limit])
