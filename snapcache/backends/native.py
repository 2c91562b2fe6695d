"""The native backend: in place, exactly as the plain command runs."""

from __future__ import annotations

from snapcache.backends.contract import Backend, Difference, Finished, Job
from snapcache.backends.execution import Execution


class Native(Backend):
    name = "native"

    def __init__(self, workspace: bytes, *, in_fork: bool = False) -> None:
        """`in_fork`: the workspace is a fork's mount, which nothing else looks after."""
        super().__init__(workspace)
        self._execution = Execution(workspace, mend_renames=in_fork, ends_leftovers=in_fork)

    def run(self, job: Job) -> Finished:
        return self._execution.run(job)

    def differences(self) -> list[Difference]:
        return []

    def close(self) -> None:
        self._execution.close()
