"""A remote's objects. Requests run on threads, so that the wait for them can be given up."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import TIMEOUT_MAX
from typing import TypeVar

from snapcache.team.address import FILE, Address
from snapcache.team.backoff import Backoff, outlasted
from snapcache.team.errors import BusyError, DownError, MissingError
from snapcache.team.listing import FirstKeys
from snapcache.team.transport import Head, Transport
from snapcache.team.wait_budget import WaitBudget

T = TypeVar("T")

_THREADS = 8
_UPLOADS_AT_ONCE = 4
_GLANCE_SECONDS = 0.05
_LOGIN_SECONDS = 12
# Nothing is known of an upload until it ends, so one is allowed the time that this gives.
_UPLOAD_BYTES_A_SECOND = 2 << 20


class Remote:
    """For one thread of a process that will not fork, and will end by `os._exit`."""

    def __init__(
        self,
        address: Address,
        open_transport: Callable[[], Transport],
        wait_budget: WaitBudget,
        progress: Callable[[int], None],
    ) -> None:
        self.address = address
        self.wait_budget = wait_budget
        self.bytes_moved = 0
        self._progress = progress
        self._threads = ThreadPoolExecutor(_THREADS)
        # What the threads have received since the last glance: sizes, and pages of listings.
        self._moves: deque[int] = deque()
        self._pages: deque[int] = deque()
        # What a busy remote last said, while a request is still put off by it.
        self._busy: BusyError | None = None
        # A pause holds for every request, not only for the one that was refused.
        self._resume_at = 0.0
        # A log-in may start a vendor's tool, so it has an allowance of its own.
        opening = self._threads.submit(open_transport)
        allowed = wait_budget.seconds + (0 if address.scheme == FILE else _LOGIN_SECONDS)
        if not wait([opening], min(allowed, TIMEOUT_MAX)).done:
            step = "opening it" if address.scheme == FILE else "its log-in"
            raise DownError(f"is silent or too slow ({step} took more than {allowed:g} s)")
        self._transport = opening.result()

    def listing(self, folder: str, limit: int, *, is_hint: bool = False) -> dict[str, int]:
        """The first keys below a folder, by name, with their sizes.

        A hint is not worth a second request, and may have others if the remote lists in no order.
        """
        is_one_page = is_hint and self.address.scheme != FILE
        return self._wait(self._submit(self._list, folder, limit, is_one_page))

    def get(self, key: str, limit: int) -> bytes:
        return self._wait(self._submit(self._get, key, limit, None))

    def get_ranges(self, ranges: Iterable[tuple[str, int, int]]) -> Iterator[bytes]:
        """In order, a few ahead. A range past its object's end comes back short."""
        return self._in_order(
            self._submit(self._get, key, end - start, start) for key, start, end in ranges
        )

    def heads(self, keys: Iterable[str]) -> list[Head | None]:
        return list(self._in_order(self._submit(self._head, key) for key in keys))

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
            pending.append((self._submit(self._put, key, data), allowed))
        for future, allowed in pending:
            self._wait(future, allowed)

    def _submit(self, request: Callable[..., T], *arguments: object) -> Future[T]:
        return self._threads.submit(self._with_retries, lambda: request(*arguments))

    def _with_retries(self, request: Callable[[], T]) -> T:
        backoff = Backoff(self.wait_budget.seconds)
        while True:
            while (pause := self._resume_at - time.monotonic()) > 0:
                time.sleep(pause)
            try:
                result = request()
            except DownError as error:
                pause = backoff.pause_after(error, os.urandom(1)[0] / 255)
                self._resume_at = max(self._resume_at, time.monotonic() + pause)
                self._busy = error if isinstance(error, BusyError) else None
            else:
                if self._resume_at <= time.monotonic():
                    self._busy = None
                return result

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
            moved = _taken(self._moves)
            self.bytes_moved += moved
            self._progress(moved)
            if is_done:
                future.result()  # its own failure says more than "too slow"
            try:
                self.wait_budget.note(waited, moved, is_done + _taken(self._pages), overdraft)
            except DownError:
                if busy := self._busy:
                    raise outlasted(busy) from None
                raise
            if is_done:
                return future.result()

    def _get(self, key: str, limit: int, start: int | None) -> bytes:
        pieces = []
        for piece in self._transport.get(key, limit, start):
            pieces.append(piece)
            self._moves.append(len(piece))
        return b"".join(pieces)

    def _head(self, key: str) -> Head | None:
        try:
            return self._transport.head(key)
        except MissingError:
            return None

    def _put(self, key: str, data: bytes) -> float:
        began = time.monotonic()
        self._transport.put(key, data)
        self._moves.append(len(data))
        return time.monotonic() - began

    def _list(self, folder: str, limit: int, is_one_page: bool) -> dict[str, int]:
        first = FirstKeys(limit)
        for page in self._transport.pages(folder, limit):
            first.add(page)
            if first.is_complete or is_one_page:
                break
            self._pages.append(1)
        return first.sizes


def _taken(counts: deque[int]) -> int:
    return sum(counts.popleft() for _ in range(len(counts)))
