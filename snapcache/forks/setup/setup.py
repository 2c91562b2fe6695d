"""Finds each step's snapshot, or has it made. A warm fork loads only what is named here."""

from __future__ import annotations

import os
import time

from snapcache.forks.setup.steps import Installed, Step, step_key, step_task
from snapcache.paths import some_paths
from snapcache.records.disk import Disk
from snapcache.records.lookup import Match, Miss, find_match
from snapcache.records.matching import failures
from snapcache.records.outcome import HIT, MISS, Outcome
from snapcache.records.storage import drop_record, load_record
from snapcache_store.errors import DamagedDatabaseError, DamagedError, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache.forks.recipe import Events, Recipe
    from snapcache.forks.setup.layers import Layers
    from snapcache.places import Places
    from snapcache.records.key import Key
    from snapcache.records.task import Task
    from snapcache_store.digest import Digest
    from snapcache_store.store import Store


class Setup:
    """`steps` grows as they are done. If the last has no layer, it failed."""

    def __init__(
        self, task: Task, recipe: Recipe, events: Events, layers: Layers, backend: str
    ) -> None:
        self.task = task
        self.recipe = recipe
        self.events = events
        self.layers = layers
        self.backend = backend
        self.steps: list[Step] = []
        self.base = task.workspace
        self.base_tree: Digest | None = None

    def perform(self) -> bool:
        """Returns whether all went well. Raises UnavailableError before a step has run."""
        if self.recipe.snapshot:
            from snapcache.forks.snapshots.catalog import tree_in

            with self.task.places.open_data() as store:
                self.base_tree = tree_in(store, self.recipe.snapshot)
                self.base = self.layers.hold(store, self.base_tree)
        for line in self.recipe.setup:
            began = time.monotonic()
            step = self._step(step_task(self.task, line, self.recipe.setup_folder))
            step.seconds = time.monotonic() - began
            self.steps.append(step)
            if not step.folder:
                return False
            if step.installed.unlayered:
                self.events.warn(
                    f"`{os.fsdecode(line)}` changes {some_paths(step.installed.unlayered)}, but a "
                    "fork sees the workspace's version; run it there, or name that with --output"
                )
        return True

    def installed(self) -> list[tuple[bytes, Installed]]:
        return [(step.folder, step.installed) for step in self.steps]

    def _step(self, task: Task) -> Step:
        before = self.steps[-1].outcome.record_name if self.steps else b""
        key = step_key(task, self.backend, self.base_tree, before)
        if self.steps and not before:
            return self._install(task, key, Miss())
        found = self._look_up(task, key)
        if isinstance(found, Step):
            return found
        from snapcache.forks.setup.work_lock import SETUPS, WorkLock

        notice = f"waiting for another fork, which runs `{os.fsdecode(task.argv[-1])}`"
        with WorkLock(task.places, SETUPS, key.digest, lambda: self.events.notice(notice)):
            damage, found = found.damage, self._look_up(task, key)
            may_fetch = isinstance(found, Miss) and not (found.unusable or task.options.refresh)
            if may_fetch and self.events.fetch(task, key):
                found = self._look_up(task, key)
            if isinstance(found, Step):
                return found
            found.damage = found.damage or damage
            step = self._install(task, key, found)
        if step.outcome.kind == MISS:
            self.events.stored(task, step.outcome)
        return step

    def _install(self, task: Task, key: Key, miss: Miss) -> Step:
        from snapcache.forks.setup.installation import install

        return install(self, task, key, miss)

    def _look_up(self, task: Task, key: Key) -> Step | Miss:
        miss = Miss()
        if task.options.refresh or task.options.no_cache:
            return miss
        try:
            with task.places.open_cache() as store:
                disk = Disk(task.workspace, store.stat_cache)
                match = find_match(store, key, disk, task.environment)
                if isinstance(match, Miss):
                    return match
                try:
                    return self._step_from(store, task, match)
                except DamagedDatabaseError:
                    raise
                except DamagedError as error:
                    miss.damage = str(error)
                    drop_record(store, match.name)
        except (StoreError, OSError) as error:
            miss.unusable = str(error)
        return miss

    def _step_from(self, store: Store, task: Task, match: Match) -> Step:
        record = match.record
        if record.snapshot is None:
            raise DamagedError("a setup's record has no snapshot")
        step = Step(task, Outcome(HIT, self.backend))
        step.outcome.record_name, step.outcome.command_seconds = match.name, record.seconds
        step.installed, step.tree = Installed.checked(record.details), record.snapshot
        step.folder = self.layers.hold(store, record.snapshot)
        return step


def first_failure(places: Places, workspace: bytes, record_names: Iterable[bytes]) -> str:
    """The first of these records' observations that no longer holds, in words."""
    try:
        with places.open_cache() as store:
            disk = Disk(workspace, store.stat_cache)
            for name in filter(None, record_names):
                for failure in failures(load_record(store, name), disk, strict=False):
                    from snapcache.records.explanations import describe_failure

                    return describe_failure(failure, disk)
    except (StoreError, OSError):
        pass  # evicted
    return ""
