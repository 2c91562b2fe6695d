"""What the replay check needs to know of a wasm task."""

from __future__ import annotations

import copy
import os
from typing import cast

from snapcache.engine.kind import Kind
from snapcache.engine.recording import run_and_record, run_uncached
from snapcache.engine.wasm.kind import WasmKind
from snapcache.engine.wasm.task import WasmTask
from snapcache.places import Places
from snapcache.process.descriptors import PIPE, kind_of
from snapcache.reasons import Reason
from snapcache.records.disk import Disk
from snapcache.records.lookup import Match, Miss
from snapcache.records.outcome import Outcome
from snapcache.records.record import Record
from snapcache.records.task import Task
from snapcache.verify.check import CannotCompareError
from snapcache.verify.stage import Stage
from snapcache.verify.streams import Streams
from snapcache.verify.subjects import Subject
from snapcache_store.store import Store


class WasmSubject(Subject):
    """wasmtime is loaded only on the stage: once loaded, it can't compile in a forked child."""

    task: WasmTask

    def __init__(self, task: WasmTask) -> None:
        self.task = task

    def kind_of(self, task: Task) -> Kind:
        return WasmKind(cast(WasmTask, task))

    def matches(self, store: Store) -> list[Match]:
        return list(filter(None, [self.chosen(store)]))

    def streams(self, record: Record | None) -> Streams:
        return Streams(kind_of(0), PIPE, PIPE, joined=False)

    def placed(self, stage: Stage, places: Places) -> Task:
        if self.task.root != self.task.workspace:
            raise CannotCompareError(
                "it writes outside the workspace, where verify has no copy; give it an `out` inside"
            )
        task = copy.copy(self.task)
        task.workspace = task.folder = task.root = stage.seen_at
        task.module, task.places = stage.moved(task.module), places
        task.inputs = [(stage.moved(folder), guest) for folder, guest in task.inputs]
        task.outputs = [(stage.moved(folder), guest) for folder, guest in task.outputs]
        return task

    def holds(self, task: Task, match: Match, store: Store, disk: Disk) -> bool:
        found = self.kind_of(task).look_up(store, disk)
        return isinstance(found, Match) and found.name == match.name

    def record(self, task: Task) -> Outcome:
        return run_and_record(self.kind_of(task), Miss())

    def run_really(self, task: Task) -> int:
        outcome = run_uncached(self.kind_of(task), Reason.NO_CACHE)
        if outcome.reason is Reason.TIMED_OUT:
            raise CannotCompareError(outcome.sentence)
        if outcome.error:
            os.write(2, os.fsencode(outcome.error) + b"\n")
        return outcome.status

    def excuse(self, task: Task, record: Record) -> None:
        return None
