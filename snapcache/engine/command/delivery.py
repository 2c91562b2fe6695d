"""Writes back what a command did in an overlay or a copy."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from snapcache.backends.canary import ScratchChangedError
from snapcache.backends.contract import Backend, Difference
from snapcache.backends.unwritten import Unwritten
from snapcache.backends.write_back import write_back
from snapcache.capture.changes import is_written_in_place
from snapcache.errors import SnapcacheError
from snapcache.paths import record_path, within_any
from snapcache.process.job import Finished
from snapcache.reasons import Reason
from snapcache.records.outcome import Outcome
from snapcache.records.task import Task
from snapcache.tracing.trace import UNLINKED, WRITTEN, Touch


def deliver(
    task: Task, backend: Backend, unwritten: Unwritten, finished: Finished, outcome: Outcome
) -> None:
    """A failure is left in the outcome."""

    def warn(text: str) -> None:
        outcome.warning = "; ".join(filter(None, (outcome.warning, text)))

    seen = finished.trace.touches.values() if finished.trace else ()
    touches = {record_path(touch.path, backend.seen_at): touch for touch in seen}
    baseline = unwritten.baseline
    baseline.in_place = {path for path, touch in touches.items() if is_written_in_place(touch)}
    baseline.listing = lambda: {path: 0 for path, touch in touches.items() if touch.mode}
    try:
        with unwritten.writing(backend) as differences:
            if backend.name == "copy" and _is_seen_whole(finished):
                _check_deletions(differences, touches, backend)
            write_back(differences, baseline, task.places, warn)
    except SnapcacheError as error:
        outcome.error, outcome.status = str(error), error.exit_code
        outcome.mark_uncached(Reason.CHANGED_DURING_RUN, "an output")


def _is_seen_whole(finished: Finished) -> bool:
    trace = finished.trace
    if trace is None or finished.leftover or finished.interruption or finished.timed_out:
        return False
    return bool(trace.touches) and trace.doubts.keys() <= {Reason.NETWORK.name}


def _check_deletions(
    differences: Sequence[Difference], touches: Mapping[bytes, Touch], backend: Backend
) -> None:
    unlinked = {path for path, touch in touches.items() if touch.flags & UNLINKED}
    for path, source in differences:
        is_written = path in touches and touches[path].flags & WRITTEN
        if source is None and not is_written and not within_any(path, unlinked):
            raise ScratchChangedError(os.path.dirname(backend.view))
