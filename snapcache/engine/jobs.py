"""From a task to a backend's job, and from how that ended to an outcome."""

from __future__ import annotations

import os

from snapcache.errors import EXIT_OWN_FAILURE, EXIT_TIMEOUT
from snapcache.process import launch
from snapcache.process.job import Finished, Job
from snapcache.records.outcome import Outcome
from snapcache.records.task import OWN_NETWORK, Task
from snapcache.records.variables import visible_variables


def job_for(task: Task) -> Job:
    environment = visible_variables(task.environment, task.options)
    job = Job(task.argv, task.folder, environment, timeout=task.options.timeout)
    job.has_own_network = task.options.network == OWN_NETWORK
    return job


def note_end(task: Task, finished: Finished, outcome: Outcome) -> None:
    outcome.status, outcome.command_seconds = finished.status, finished.seconds
    if finished.timed_out:
        from snapcache.reasons import Reason

        outcome.status = EXIT_TIMEOUT
        outcome.reason, outcome.detail = Reason.TIMED_OUT, f"{task.options.timeout:g} s"
    elif finished.output_errno:
        # The command wrote to our pipe, and so never learned of it.
        outcome.status = finished.status if finished.status > 0 else EXIT_OWN_FAILURE
        outcome.error = (
            f"the command's output can't be written ({os.strerror(finished.output_errno)})"
        )
    elif finished.start_errno:
        outcome.status = launch.exit_code_for(finished.start_errno)
        outcome.error = launch.describe_failure(task.argv[0], finished.start_errno)
