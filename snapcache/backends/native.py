"""The native backend: in place, exactly as the plain command runs."""

from __future__ import annotations

from snapcache.backends.contract import Backend, Difference, Finished, Job
from snapcache.backends.execution import Execution


class Native(Backend):
    name = "native"

    def __init__(self, workspace: bytes) -> None:
        super().__init__(workspace)
        self._execution = Execution(workspace)

    def run(self, job: Job) -> Finished:
        return self._execution.run(job)

    def differences(self) -> list[Difference]:
        return []

    def close(self) -> None:
        self._execution.close()
