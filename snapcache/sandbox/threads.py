"""Threads for work that may last as long as a command. A pool would run out of them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """A daemon: sandboxes are closed at exit, which comes after the wait for other threads."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=perform, name="snapcache", daemon=True).start()
    return future
