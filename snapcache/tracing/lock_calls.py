"""Notes the files that a command locks. What it does next depends on who else holds them."""

from __future__ import annotations

import errno
import os

from snapcache.tracing.seccomp import LOCKING_FCNTLS
from snapcache.tracing.trace import BUSY, LOCKED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.tracee import ExitHook, Handler, Tracee

_ASKING_FCNTLS = (5, 36)
_NOT_LOCKED = b"\2\0"


def add_lock_handlers(recorder: Recorder, handlers: dict[str, Handler]) -> None:
    """They go behind those of the streams."""
    on_flock, on_fcntl = handlers["flock"], handlers["fcntl"]

    def lock(tracee: Tracee, descriptor: int, answer: int) -> ExitHook | None:
        try:
            touch = recorder.trace.touches.get(os.readlink(tracee.descriptor_link(descriptor)))
        except FileNotFoundError:
            return None
        if touch is None:
            return None
        touch.flags |= LOCKED

        def on_exit(result: int) -> None:
            is_held = answer and not result and tracee.read(answer, 2) != _NOT_LOCKED
            if is_held or result in (-errno.EAGAIN, -errno.EACCES, -errno.EINTR):
                touch.flags |= BUSY

        return on_exit

    def flock(tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        on_flock(tracee, call)
        return lock(tracee, call[1], 0)

    def fcntl(tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        hook = on_fcntl(tracee, call)
        if call[2] not in LOCKING_FCNTLS:
            return hook
        return lock(tracee, call[1], call[3] if call[2] in _ASKING_FCNTLS else 0)

    handlers.update(flock=flock, fcntl=fcntl)
