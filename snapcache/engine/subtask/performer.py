"""Gives a command's job its subtasks. What only a subtask needs is loaded when the first comes."""

from __future__ import annotations

import os
import sys

from snapcache.capture.tools import subtasks as tools
from snapcache.process.performer import Performer
from snapcache.wording import command_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from typing import Any

    from snapcache.backends.contract import Backend
    from snapcache.engine.subtask.runner import SubtaskRunner
    from snapcache.process.job import Finished, Job
    from snapcache.records.outcome import Outcome, SubtaskOutcome
    from snapcache.records.task import Task

SETUP = "in a setup"


class SubtaskPerformer(Performer):
    """`place` tells apart the views in which a command may run. Close it once the command ends."""

    _runner: SubtaskRunner

    def __init__(self, command: Task, place: str) -> None:
        self._command = command
        self._place = place
        self._standings = tools.Standings(command.options)
        # A worker may be in a namespace where the cache is read-only, or under an overlay.
        self._cache = os.open(command.places.cache, os.O_PATH)

    def close(self) -> None:
        os.close(self._cache)

    def is_launcher(self, argv: Sequence[bytes]) -> bool:
        return tools.is_launcher(argv)

    def is_subtask(self, argv: Sequence[bytes], is_declared: bool) -> bool:
        standing = self._standings.of(argv, is_declared=is_declared)
        # An installer's caches have rules of their own, which only the whole setup knows.
        return standing != tools.NEVER and (standing != tools.UNLISTED or self._place != SETUP)

    def prepare(self) -> Collection[int]:
        from snapcache.engine.subtask.runner import SubtaskRunner

        places = self._command.places.with_cache_at(b"/proc/self/fd/%d/." % self._cache)
        self._runner = SubtaskRunner(self._command, self._place, places, self._standings)
        return (self._runner.ledger.descriptor,)

    def get_ready(self) -> None:
        for module in ("engine.subtask_history", "capture.c_sources", "capture.tools.makefiles"):
            __import__(f"snapcache.{module}")
        __import__("msgpack")

    def perform(self, subtask: Any) -> tuple[Any, float]:
        return self._runner.perform(subtask)

    def withdraw(self, entry: Any, path: bytes) -> Any:
        return self._runner.withdraw(entry, path)


def run_observed(task: Task, job: Job, backend: Backend, outcome: Outcome, place: str) -> Finished:
    """Run a job with its subtasks, if it is traced and may have any, and note them in `outcome`."""
    job.keeps_spans, performer = task.options.keeps_spans, None
    if job.classify and not task.options.no_subtasks and sys.platform == "linux":
        try:
            job.performer = performer = SubtaskPerformer(task, place)
        except OSError:
            pass  # the cache has just gone, as the command's own record will find
    try:
        finished = backend.run(job)
    finally:
        if performer:
            performer.close()
    outcome.subtask_values, outcome.supervisor_seconds = (
        finished.entries,
        finished.supervisor_seconds,
    )
    for subtask in outcome.subtasks:
        if subtask.difference and not outcome.warning:
            outcome.warning = f"verify found that {describe_difference(subtask)}"
    outcome.span_values = list(map(tuple, finished.trace.spans if finished.trace else ()))
    return finished


def describe_difference(subtask: SubtaskOutcome) -> str:
    return (
        f"the subtask `{command_line(subtask.argv)}` differs from its record in "
        f"{subtask.difference}; the record has been removed"
    )
