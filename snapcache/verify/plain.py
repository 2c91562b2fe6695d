"""The reference: a command run as a shell would, with no tracer, backend or cache."""

from __future__ import annotations

import os
import signal

from snapcache.process import launch
from snapcache.process.job import Job
from snapcache.verify.check import CannotCompareError


def run_plainly(job: Job) -> int:
    """For a child of `call_in_child`. Returns the exit code, or minus the signal."""

    def time_out(*_: object) -> None:
        raise timed_out(job)

    failures, failure_writer = os.pipe()
    command = os.fork()
    if command == 0:
        try:
            os.chdir(job.folder)
            os.write(failure_writer, b"%d" % launch.become(job.argv, job.environment))
        except OSError as error:
            os.write(failure_writer, b"%d" % (error.errno or 1))
        finally:
            os._exit(127)
    os.close(failure_writer)
    with open(failures, "rb") as pipe:
        if failure := pipe.read():
            cause = launch.describe_failure(job.argv[0], int(failure))
            raise CannotCompareError(f"it could not start: {cause}")
    signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, job.timeout or 0)
    status = os.waitpid(command, 0)[1]
    signal.setitimer(signal.ITIMER_REAL, 0)
    return os.waitstatus_to_exitcode(status)


def timed_out(job: Job) -> CannotCompareError:
    return CannotCompareError(
        f"it was stopped after {job.timeout:g} s; raise --timeout to give it longer"
    )
