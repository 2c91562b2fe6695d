"""The native backend: in place, exactly as the plain command runs."""

from __future__ import annotations

from snapcache.backends.contract import Backend, Difference
from snapcache.process.execution import Execution
from snapcache.process.job import Finished, Job


class Native(Backend):
    name = "native"

    def __init__(
        self, workspace: bytes, *, mend_renames: bool = False, ends_leftovers: bool = False
    ) -> None:
        """The options are for a workspace that is a fork's mount."""
        super().__init__(workspace)
        self._execution = Execution(
            workspace, mend_renames=mend_renames, ends_leftovers=ends_leftovers
        )

    def run(self, job: Job) -> Finished:
        return self._execution.run(job)

    def differences(self) -> list[Difference]:
        return []

    def close(self) -> None:
        self._execution.close()
