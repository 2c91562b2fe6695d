"""The second equivalence: what a backend writes back equals what the plain command leaves."""

from __future__ import annotations

from snapcache.engine.command.key import key_of
from snapcache.engine.command.kind import on_any_backend
from snapcache.engine.jobs import job_for
from snapcache.engine.recording import run_and_record
from snapcache.reasons import Reason
from snapcache.records.lookup import Miss
from snapcache.records.task import Task
from snapcache.verify import check as kinds
from snapcache.verify.check import CannotCompareError, Check
from snapcache.verify.comparing import Comparison
from snapcache.verify.judging import judge
from snapcache.verify.plain import run_plainly
from snapcache.verify.result import Result
from snapcache.verify.rules import Rules
from snapcache.verify.stage import Stage
from snapcache.verify.streams import streams_of

_NO_RESULT = (Reason.NOT_STARTED, Reason.TIMED_OUT, Reason.INTERRUPTED)


def verify_write_back(task: Task, rules: Rules) -> Check:
    """Checks the copy backend if the task names it, else the overlay. No record is kept."""
    check = Check(kinds.WRITE_BACK, task.argv, task.relative_folder, backend=task.options.backend)
    with Stage(task) as stage, check.attempted():
        if check.backend == "native":
            check.backend = "copy" if stage.obstacle else "overlay"
            if stage.obstacle:
                check.notes.append("there is no overlay here, so the copy backend was checked")
        placed = stage.placed(task, stage.throwaway_places())
        placed.options.backend = check.backend
        streams = streams_of(key_of(task))

        stage.reset()
        outcome, files = stage.call(
            lambda: on_any_backend(placed, lambda kind: run_and_record(kind, Miss())), streams
        )
        if outcome.reason in _NO_RESULT:
            raise CannotCompareError(outcome.sentence)
        check.notes += filter(None, [outcome.error, outcome.warning])
        judge(
            check,
            Comparison("the write-back", stage.start, rules, more_rules=stage.rules),
            Result(stage.read(), outcome.status, files),
            lambda: stage.run(lambda: run_plainly(job_for(placed)), streams),
        )
        check.notes += stage.notes()
    return check
