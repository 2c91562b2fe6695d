"""A subtask as the pipeline sees it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from snapcache.capture import replayed_touches
from snapcache.capture.tools.subtasks import KNOWN, UNLISTED
from snapcache.engine.kind import Kind, Run
from snapcache.engine.subtask import trust
from snapcache.engine.subtask.key import Keys
from snapcache.engine.subtask.ledger import Ledger
from snapcache.engine.subtask.reputation import STEADY, UNSTEADY, reputation_of
from snapcache.engine.subtask.trial import Trial
from snapcache.process.subtasks.subtask import Subtask
from snapcache.reasons import Reason
from snapcache.records.contents import log_of
from snapcache.records.disk import Disk
from snapcache.records.key import ANY_LOGIN, Key
from snapcache.records.lookup import Match, Miss, all_failures, is_from_elsewhere
from snapcache.records.outcome import Outcome
from snapcache.records.record import Record
from snapcache.records.relocation import as_seen_here, counterparts_above
from snapcache.records.replay.hit import replay
from snapcache.records.roots import has_trace
from snapcache.records.subtask_details import SubtaskDetails, details_of
from snapcache.records.task import Task
from snapcache.records.terms import roots_in
from snapcache_store.store import Store


class SubtaskKind(Kind):
    def __init__(
        self, task: Task, subtask: Subtask, keys: Keys, standing: str, ledger: Ledger
    ) -> None:
        super().__init__(task, keys.usual)
        self.trial = Trial(task, subtask, keys, standing, ledger.run, self.use_key)
        # Those of the record that was replayed.
        self.details: SubtaskDetails | None = None
        self._ledger = ledger
        self._is_path_unused: bool | None = None
        self._is_sampled = int.from_bytes(os.urandom(4)) < task.options.subtask_verify_rate * 2**32

    def keys(self) -> Iterable[Key]:
        keys = self.trial.keys
        return (
            dict.fromkeys(keys) if self.trial.standing == KNOWN else (keys.usual, keys.inquisitive)
        )

    def bypass(self) -> tuple[Reason, str] | None:
        obstacle = self.trial.subtask.state.obstacle
        return (Reason.NOT_SELF_CONTAINED, obstacle) if obstacle else None

    def replay(self, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        subtask, details = self.trial.subtask, details_of(match.record)
        assert details
        told = set(subtask.told)  # if it runs after all, these touches are never sent
        record, roots = match.record, self.task.roots
        here = as_seen_here(record, disk, roots) if is_from_elsewhere(record, roots) else record
        above = counterparts_above(record, roots, self.task.environment)
        subtask.trace.touches = replayed_touches.touches_of(here, details.uses, above, disk, told)
        found = replay(self.task, match, store, disk, subtask.write, is_busy=True)
        if isinstance(found, Outcome):
            self.details = details
            subtask.told.update(told)
            silent = self.trial.keys.portable.prefix, self.trial.keys.silent.prefix
            subtask.trace.has_asked_width = not match.name.startswith(silent)
            if match.name.startswith(self.trial.keys.inquisitive.prefix):
                inherited = subtask.state.descriptors.values()
                subtask.use.asked.update((None, *(d.identity for d in inherited)))
        return found

    def is_path_unused(self, record: Record) -> bool:
        # That key shows the system's own compiler, with nothing added that we might run twice.
        if ANY_LOGIN not in record.parts:
            return False
        if self._is_path_unused is None:
            from snapcache.engine.subtask.preprocessor import is_path_unused

            executable = self.trial.subtask.assignment.executable
            self._is_path_unused = is_path_unused(self.task, executable)
        return self._is_path_unused

    def new_run(self, outcome: Outcome) -> Run:
        from snapcache.engine.subtask.run import SubtaskRun

        return SubtaskRun(self.trial, outcome)

    def refusal(self, store: Store, match: Match) -> Reason | None:
        """The record's observations hold. Claims it, unless there is a reason not to replay it."""
        trial, details = self.trial, details_of(match.record)
        if details is None or not replayed_touches.has_uses(match.record, details.uses):
            return Reason.FIRST_RUN
        if self.task.options.refresh:
            return Reason.REPEATED if details.run == trial.run else None
        if details.run == trial.run:
            return Reason.REPEATED
        if trial.standing == UNLISTED and details.grounds != trust.HEAVY:
            reputation = reputation_of(store, self.key)
            if reputation == UNSTEADY:
                return Reason.UNSTEADY
            if reputation != STEADY and details.grounds != trust.PROVEN:
                trial.expected = trial.expected or match
                return Reason.UNPROVEN
        if trial.standing != KNOWN and _log_names_another_checkout(store, match.record, self.task):
            return Reason.LOG_BOUND
        if self._is_sampled:
            if not trial.is_verification and self._ledger.claim(match.name):
                trial.expected, trial.is_verification = match, True
            return Reason.SAMPLED
        # A replay writes the whole file, where a real run would add to what a sibling adds.
        is_shared = trial.standing != KNOWN and replayed_touches.is_sharing(details.uses)
        if is_shared and not self._is_alone_with(store, match.record):
            return Reason.NOT_ALONE
        return None if self._ledger.claim(match.name) else Reason.REPEATED

    def _is_alone_with(self, store: Store, record: Record) -> bool:
        """A sibling may have added to the file and ended since the record was matched."""
        if not self.trial.subtask.is_alone():
            return False
        task = self.task
        disk = Disk(task.workspace, store.stat_cache)
        return not any(all_failures(record, disk, task.environment, strict=task.options.strict))


def _log_names_another_checkout(store: Store, record: Record, task: Task) -> bool:
    """A command's log is for people, and has the path replaced. A subtask's may be data."""
    left = roots_in(record).left_for(task.roots)
    return any(has_trace(log_of(record, store.blobs), root) for root in left)
