"""File locks with a deadline, so that a stopped process never hangs another's build."""

from __future__ import annotations

import fcntl
import os
import time

from snapcache_store.errors import BusyError
from snapcache_store.files import open_own

PATIENCE_SECONDS = 20.0
# How long newcomers are held up at a stretch, and how long they may then pass.
_GATE_SHUT_SECONDS = 2.0
_GATE_OPEN_SECONDS = 0.5


def open_lock(path: bytes) -> int:
    # flock needs no write access, so a read-only store can still be read.
    return open_own(path, os.O_RDONLY)


def acquire(descriptor: int, *, exclusive: bool, patience: float = PATIENCE_SECONDS) -> None:
    if not try_acquire(descriptor, exclusive=exclusive, patience=patience):
        raise _busy(patience)


def try_acquire(descriptor: int, *, exclusive: bool, patience: float = 0.0) -> bool:
    operation = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB
    deadline = time.monotonic() + patience
    pause = 0.0005
    while True:
        try:
            fcntl.flock(descriptor, operation)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
        time.sleep(pause)
        pause = min(pause * 2, 0.02)


def release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def acquire_use(folder: bytes, *, exclusive: bool, patience: float) -> int:
    """A store's use-lock, as a descriptor to close.

    Overlapping users would keep an exclusive one out for ever, so it shuts a gate (the folder's
    own lock) until they have left. It opens the gate now and then, and a newcomer waits only so
    long for it: a user who stays, or opens the store twice, must not stop everyone else.
    """
    lock = open_lock(folder + b"/use.lock")
    try:
        gate = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if exclusive:
                _acquire_behind_gate(lock, gate, patience)
            else:
                if try_acquire(gate, exclusive=False, patience=min(patience, _GATE_SHUT_SECONDS)):
                    release(gate)
                acquire(lock, exclusive=False, patience=patience)
        finally:
            os.close(gate)
    except BaseException:
        os.close(lock)
        raise
    return lock


def _acquire_behind_gate(lock: int, gate: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        wait = min(max(deadline - time.monotonic(), 0), _GATE_SHUT_SECONDS)
        if try_acquire(gate, exclusive=True, patience=wait):
            if try_acquire(lock, exclusive=True, patience=wait):
                return
            release(gate)
        if time.monotonic() >= deadline:
            raise _busy(patience)
        time.sleep(_GATE_OPEN_SECONDS)


def _busy(patience: float) -> BusyError:
    return BusyError(f"another process has held its lock for {patience:g} s")
