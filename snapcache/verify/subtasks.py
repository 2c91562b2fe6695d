"""Runs each subtask of a command for real, to name those whose records are wrong."""

from __future__ import annotations

from snapcache.engine.subtask.performer import describe_difference
from snapcache.reasons import Reason
from snapcache.records.outcome import Outcome
from snapcache.records.storage import drop_record
from snapcache.records.task import Task
from snapcache.verify.check import Check
from snapcache.verify.stage import Stage
from snapcache.verify.streams import Streams
from snapcache.verify.subjects import Subject
from snapcache.wording import counted


def check_subtasks(
    check: Check, stage: Stage, subject: Subject, task: Task, streams: Streams
) -> None:
    """Adds notes. A record that differs is removed, byte for byte and whatever the rules."""
    sampled = task.with_options(task.options.copy())
    sampled.options.subtask_verify_rate = 1.0

    def run() -> Outcome:
        outcome = subject.record(sampled)
        if outcome.record_name:
            with task.places.open_cache() as store:
                drop_record(store, outcome.record_name)
        return outcome

    stage.reset()
    subtasks = stage.call(run, streams)[0].subtasks
    check.notes += [describe_difference(each) for each in subtasks if each.difference]
    if equal := sum(each.reason == Reason.SAMPLED.code for each in subtasks):
        check.notes.append(f"{counted(equal, 'subtask')} ran for real, and equalled the records")
