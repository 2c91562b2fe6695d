"""Shows that a big module is being compiled: a spinner on a terminal, else one line."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack

from snapcache.engine.events import Events
from snapcache.engine.wasm.task import WasmTask

_QUIET_SECONDS = 2.0


class CompilingNotice:
    def __init__(self, task: WasmTask, events: Events) -> None:
        self._task = task
        self._events = events
        self._label = f"compiling {os.fsdecode(task.name)}, which is done only once"
        self._shown = ExitStack()
        self._advance: Callable[[int], None] | None = None
        self._line_due: float | None = None

    def __call__(self, is_compiling: bool) -> None:
        if not is_compiling:
            self._shown.close()
        elif self._advance is None:
            self._advance = self._shown.enter_context(self._events.progress(self._label))
            self._advance(os.path.getsize(self._task.module))
            self._line_due = None if os.isatty(2) else time.monotonic() + _QUIET_SECONDS
        elif self._line_due is not None and time.monotonic() > self._line_due:
            self._line_due = None
            self._events.notice(self._label)
        else:
            self._advance(0)
