"""A step of a setup as the pipeline sees it. Its replay is a layer to mount."""

from __future__ import annotations

import os

from snapcache.engine.kind import Kind
from snapcache.forks.setup.fitting import hold_layers
from snapcache.forks.setup.steps import Installed, Step, step_key
from snapcache.records.lookup import Miss
from snapcache.records.outcome import HIT, Outcome
from snapcache.records.storage import drop_record
from snapcache_store.errors import DamagedDatabaseError, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from snapcache.engine.kind import Run
    from snapcache.forks.setup.state import SetupState
    from snapcache.reasons import Reason
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.lookup import Match
    from snapcache.records.task import Task
    from snapcache_store.store import Store


class StepKind(Kind):
    """The step that follows those of `setup`. What it installs goes into `step`."""

    def __init__(self, setup: SetupState, task: Task) -> None:
        super().__init__(task)
        self.backend = setup.backend
        self.setup = setup
        self.step = Step(task, Outcome(HIT, setup.backend))
        self._before = setup.steps[-1].outcome if setup.steps else None

    @property
    def has_subtasks(self) -> bool:
        return not self.task.options.no_subtasks

    def make_key(self) -> Key:
        before = self._before.record_name if self._before else b""
        return step_key(self.task, self.backend, self.setup.base_tree, before)

    def bypass(self) -> tuple[Reason, str] | None:
        """Inside another snapcache it may still hit: that one sees what the matching reads."""
        if self._before and self._before.reason and not self._before.record_name:
            return self._before.reason, self._before.detail
        return super().bypass() if self.task.options.no_cache else None

    def lock(self) -> AbstractContextManager[None]:
        from snapcache.forks.setup.work_lock import SETUPS, WorkLock

        notice = f"waiting for another fork, which runs `{os.fsdecode(self.step.line)}`"
        events = self.setup.events
        return WorkLock(self.task.places, SETUPS, self.key.digest, lambda: events.notice(notice))

    def look_up(self, store: Store, disk: Disk) -> Match | Miss:
        found = super().look_up(store, disk)
        if isinstance(found, Miss):
            from snapcache.forks.setup.kin import miss_among_kin

            return miss_among_kin(store, self.task, self.key, disk, found)
        return found

    def replay(self, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        record, step = match.record, self.step
        try:
            if record.snapshot is None:
                raise DamagedError("a setup's record has no snapshot")
            step.installed = Installed.checked(record.details)
            hold_layers(store, self.setup, step, record)
        except DamagedDatabaseError:
            raise
        except DamagedError as error:
            drop_record(store, match.name)
            return Miss(damage=str(error))
        step.outcome.record_name, step.outcome.command_seconds = match.name, record.seconds
        return step.outcome

    def new_run(self, outcome: Outcome) -> Run:
        from snapcache.forks.setup.installation import Installation

        return Installation(self.setup, self.step, outcome)
