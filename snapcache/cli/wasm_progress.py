"""Shows that a big module is being compiled: a spinner on a terminal, and one line elsewhere."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack

from snapcache.cli.messages import say
from snapcache.tasks.wasm_task import WasmTask

_PATIENT_SECONDS = 2.0


class CompilingNotice:
    def __init__(self, task: WasmTask) -> None:
        self._task = task
        self._label = f"compiling {os.fsdecode(task.name)}, which is done only once"
        self._shown = ExitStack()
        self._advance: Callable[[int], None] | None = None
        self._line_due: float | None = None

    def __call__(self, is_compiling: bool) -> None:
        if not is_compiling:
            self._shown.close()
        elif self._advance is None:
            from snapcache.cli.display import progress

            self._advance = self._shown.enter_context(progress(self._label))
            self._advance(os.path.getsize(self._task.module))
            self._line_due = None if os.isatty(2) else time.monotonic() + _PATIENT_SECONDS
        elif self._line_due is not None and time.monotonic() > self._line_due:
            self._line_due = None
            say(self._label)
        else:
            self._advance(0)
