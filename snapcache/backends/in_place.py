"""Runs in place with no tracer, and tells from stats alone what has changed in the workspace."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator
from stat import S_ISDIR

from snapcache.backends.contract import Difference
from snapcache.backends.native import Native
from snapcache.host.clock import file_clock_after
from snapcache.paths import is_within
from snapcache.process.job import Finished, Job


class InPlace(Native):
    """It does not look into the `outputs`, or at a path that `is_ignored`."""

    has_original = False

    def __init__(
        self, workspace: bytes, outputs: Collection[bytes], is_ignored: Callable[[bytes], bool]
    ) -> None:
        super().__init__(workspace)
        self._outputs = outputs
        self._is_ignored = is_ignored
        self._new_parents: list[bytes] = []
        # What has changed besides. Nothing says whether the command did that, or someone else.
        self.strays: list[bytes] = []

    def run(self, job: Job) -> Finished:
        before = dict(self._states())
        file_clock_after(time.time_ns())
        finished = super().run(job)
        for path, state in self._states():
            if (old := before.pop(path, None)) != state:
                holds_output = any(is_within(output, path) for output in self._outputs)
                (self._new_parents if holds_output and not old else self.strays).append(path)
        self.strays += before
        return finished

    def differences(self) -> list[Difference]:
        return [(path, self.workspace + b"/" + path) for path in self._new_parents]

    def _states(self) -> Iterator[tuple[bytes, tuple[int, ...]]]:
        pending = [b""]
        while pending:
            prefix = pending.pop()
            try:
                names = os.listdir(self.workspace + b"/" + prefix)
            except OSError:
                continue
            for path in (prefix + name for name in names):
                if path in self._outputs or self._is_ignored(path):
                    continue
                try:
                    status = os.lstat(self.workspace + b"/" + path)
                except OSError:
                    continue
                if S_ISDIR(status.st_mode):
                    pending.append(path + b"/")
                    yield path, (status.st_mode,)
                else:
                    yield path, (status.st_ino, status.st_size, status.st_ctime_ns)
