"""Shares work on many files among processes. Threads would spend their time waiting for the GIL."""

from __future__ import annotations

import _thread
import marshal
import os

from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    T = TypeVar("T")
    R = TypeVar("R")
    # The result of each item that is done, and the arguments of the OSError that ended the work.
    Answer = tuple[list[Any], tuple[object, ...]]

# Forking costs about as much as writing 30 small files.
_ITEMS_PER_WORKER = 300
_MAX_WORKERS = 8


def share_out(items: Sequence[T], work: Callable[[T], R], take: Callable[[R], None]) -> None:
    """`take` gets each result, in order. `work` gives plain data, and must not use the database.

    An item on which a worker meets anything but an OSError is tried again here, to raise that.
    """
    count = min(os.cpu_count() or 1, _MAX_WORKERS, len(items) // _ITEMS_PER_WORKER)
    # A fork would leave other threads' locks held for ever.
    share = len(items) // (1 if _thread._count() else max(count, 1)) + 1
    shares = [items[start : start + share] for start in range(0, len(items), share)]
    workers = []
    try:
        for each in shares[1:]:
            workers.append(_start_worker(each, work))
        for item in items[:share]:
            take(work(item))
    finally:
        answers = [_await_worker(*worker) for worker in workers]
    for each, (results, error) in zip(shares[1:], answers, strict=True):
        if error:
            raise OSError(*error)
        for result in (*results, *map(work, each[len(results) :])):
            take(result)


def _start_worker(items: Sequence[T], work: Callable[[T], Any]) -> tuple[int, int]:
    """Without room for a process, the worker is one that has done nothing."""
    reader, writer = os.pipe()
    try:
        pid = os.fork()
    except OSError:
        pid = -1
        write_all(writer, marshal.dumps(([], ())))
    if pid:
        os.close(writer)
        return pid, reader
    results: list[Any] = []
    fault: tuple[Any, ...] = ()
    try:
        os.close(reader)
        results.extend(map(work, items))
    except OSError as error:
        fault = (error.errno, error.strerror, error.filename)
    finally:
        try:
            write_all(writer, marshal.dumps((results, fault)))
        finally:
            os._exit(0)


def _await_worker(pid: int, reader: int) -> Answer:
    with open(reader, "rb") as pipe:
        data = pipe.read()
    was_killed = pid > 0 and os.waitpid(pid, 0)[1]
    answer: Answer = (
        ([], (0, "a helping process was killed")) if was_killed else marshal.loads(data)
    )
    return answer
