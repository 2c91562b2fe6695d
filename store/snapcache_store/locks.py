"""File locks with a deadline, so that a stopped process never hangs another's build."""

from __future__ import annotations

import fcntl
import os
import time

from snapcache_store.errors import BusyError

PATIENCE_SECONDS = 20.0


def open_lock(path: bytes) -> int:
    # flock needs no write access, so a read-only store can still be read.
    return os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)


def acquire(descriptor: int, *, exclusive: bool, patience: float = PATIENCE_SECONDS) -> None:
    operation = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB
    deadline = time.monotonic() + patience
    pause = 0.0005
    while True:
        try:
            fcntl.flock(descriptor, operation)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise BusyError(f"another process has held its lock for {patience:g} s") from None
        time.sleep(pause)
        pause = min(pause * 2, 0.02)


def release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
