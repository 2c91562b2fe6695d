"""Takes a subtask through the pipeline, in a worker, and says what came of it."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from snapcache.capture.tools import subtasks as tools
from snapcache.engine.pipeline import Pipeline
from snapcache.engine.subtask.key import KeyMaker
from snapcache.engine.subtask.kind import SubtaskKind
from snapcache.engine.subtask.ledger import Ledger
from snapcache.engine.subtask.trust import LIGHT_SECONDS
from snapcache.errors import EXIT_OWN_FAILURE, SnapcacheError
from snapcache.paths import record_path
from snapcache.places import Places
from snapcache.process.subtasks.subtask import Subtask
from snapcache.reasons import Reason
from snapcache.records.outcome import HIT, MISS, UNCACHED, Outcome, SubtaskOutcome
from snapcache.records.storage import drop_record
from snapcache.records.task import Task
from snapcache.tracing.ptrace import EndedError
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class SubtaskRunner:
    """Make it before the first worker is forked, so that all share its ledger."""

    def __init__(
        self, command: Task, place: str, places: Places, standings: tools.Standings
    ) -> None:
        # A hit does without, but hundreds of records repay the import.
        import msgpack  # noqa: F401

        self.ledger = Ledger()
        self._command = command
        self._places = places
        self._standings = standings
        self._keys = KeyMaker(command, place)
        self._options = options = command.options.copy()
        options.backend, options.ephemeral, options.timeout = "native", False, None
        options.inputs = options.outputs = ()
        # What a subtask fetches is no input of its own, whatever stands for it in the command's.
        options.allow_network = options.clean_env = False

    def perform(self, subtask: Subtask) -> tuple[Any, float]:
        began = time.process_time()
        try:
            kind = self._kind_of(subtask)
            outcome = Pipeline().obtain(kind)
        except EndedError:
            raise
        except SnapcacheError as error:
            # A replay that has begun can't be undone.
            with suppress(OSError):
                subtask.write(2, b"snapcache: error: %s\n" % os.fsencode(str(error)))
            subtask.end_replayed(EXIT_OWN_FAILURE)
            return None, 0.0
        except Exception as error:  # whatever went wrong, the program must run
            if not subtask.scope:
                subtask.run(may_nest=False)
            outcome = Outcome(UNCACHED, "native", Reason.CACHE_UNUSABLE, repr(error))
            return self._entry(subtask, outcome, 0.0, time.process_time() - began, ""), 0.0
        if outcome.kind == HIT:
            subtask.end_replayed(1 if outcome.status else 0)
        return self._account(kind, outcome, time.process_time() - began)

    def withdraw(self, entry: Any, path: bytes) -> Any:
        outcome = SubtaskOutcome._make(entry)
        if outcome.kind != MISS:
            return entry
        with suppress(StoreError, OSError), self._places.open_cache() as store:
            drop_record(store, outcome.record_name)
        reason, name = Reason.CHANGED_DURING_RUN, record_path(path, self._command.workspace)
        sentence = reason.sentence(os.fsdecode(name))
        return tuple(
            outcome._replace(kind=UNCACHED, reason=reason.code, sentence=sentence, record_name=b"")
        )

    def _kind_of(self, subtask: Subtask) -> SubtaskKind:
        assignment, state = subtask.assignment, subtask.state
        task = Task(
            assignment.argv,
            self._options,
            workspace=subtask.setting.workspace,
            folder=state.folder,
            environment=state.environment,
            places=self._places,
        )
        keys = self._keys.of(task, assignment.executable, state)
        standing = self._standings.of(assignment.argv, is_declared=assignment.is_declared)
        return SubtaskKind(task, subtask, keys, standing, self.ledger)

    def _account(self, kind: SubtaskKind, outcome: Outcome, cost: float) -> tuple[Any, float]:
        """A subtask that runs beside others takes only its share of the command's time."""
        trial, subtask = kind.trial, kind.trial.subtask
        saved = 0.0
        if kind.details:
            saved = min(kind.details.cpu_seconds, outcome.command_seconds) / kind.details.jobs
        ending, cached_seconds = trial.ending, 0.0
        if ending and outcome.kind == MISS:
            cached_seconds = ending.cpu_seconds
        elif ending and trial.standing == tools.UNLISTED and ending.own_seconds < LIGHT_SECONDS:
            return None, 0.0
        return self._entry(subtask, outcome, saved, cost, trial.difference), cached_seconds

    def _entry(
        self, subtask: Subtask, outcome: Outcome, saved: float, cost: float, difference: str
    ) -> Any:
        assignment = subtask.assignment
        return tuple(
            SubtaskOutcome(
                outcome.kind,
                assignment.argv,
                record_path(subtask.state.folder, subtask.setting.workspace),
                outcome.reason.code if outcome.reason else "",
                outcome.sentence,
                outcome.record_name,
                (time.monotonic_ns() - assignment.began_ns) / 1e9,
                saved - cost / assignment.jobs,
                difference,
                assignment.pid,
                cost,
            )
        )
