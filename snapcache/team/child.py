"""Runs work in a forked child.

obstore must never be loaded by a process that will fork, its requests can't be cancelled, and a
fault in it must not end a build.
"""

from __future__ import annotations

import os
import pickle
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, cast

from snapcache.errors import SnapcacheError
from snapcache.team.errors import RemoteError
from snapcache_store.errors import StoreError

T = TypeVar("T")
Progress = Callable[[int], None]
_PROGRESS, _RESULT, _FAILURE = range(3)


def in_child(
    work: Callable[[Progress], T],
    progress: Progress | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> T:
    """Returns what `work` returns. Raises only SnapcacheError. No store may be open."""
    try:
        reading, writing = os.pipe()
        with open(reading, "rb") as messages:
            try:
                if (child := os.fork()) == 0:
                    messages.close()
                    _work(work, writing)
            finally:
                os.close(writing)
            try:
                if meanwhile:
                    meanwhile()
                while (message := pickle.load(messages))[0] == _PROGRESS:
                    if progress:
                        progress(message[1])
            finally:
                _end(child)
    except (EOFError, pickle.UnpicklingError):
        raise RemoteError("could not be asked (the process that asks it died)") from None
    except OSError as error:
        raise RemoteError(f"could not be asked ({error.strerror})") from None
    if message[0] == _FAILURE:
        raise message[1]
    return cast("T", message[1])


def reportable(error: Exception) -> SnapcacheError:
    """In the form in which a child passes it to its parent."""
    if isinstance(error, SnapcacheError):
        return error
    if isinstance(error, StoreError | OSError):
        return RemoteError(f"could not be used: the local store failed ({error})")
    return RemoteError(f"could not be used ({error!r:.200})")


def _work(work: Callable[[Progress], object], descriptor: int) -> NoReturn:
    try:
        with open(descriptor, "wb") as messages:

            def tell(kind: int, value: object) -> None:
                messages.write(pickle.dumps((kind, value)))
                messages.flush()

            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            try:
                # Once the parent is gone, telling it of progress fails, and so ends the work.
                tell(_RESULT, work(lambda size: tell(_PROGRESS, size)))
            except Exception as error:
                tell(_FAILURE, reportable(error))
    finally:
        os._exit(0)


def _end(child: int) -> None:
    # If the caller ignores SIGCHLD, a child that has ended is gone already.
    with suppress(ChildProcessError, ProcessLookupError):
        if os.waitpid(child, os.WNOHANG)[0] == 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
