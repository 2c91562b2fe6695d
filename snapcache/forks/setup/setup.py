"""Finds each step's snapshot, or has it made. A warm fork loads only what is named here."""

from __future__ import annotations

import os
import time

from snapcache.engine.pipeline import Pipeline
from snapcache.forks.private_backend import COPY
from snapcache.forks.setup.kind import StepKind
from snapcache.forks.setup.layers import BYTES, STATS
from snapcache.forks.setup.state import SetupState
from snapcache.forks.setup.steps import step_task
from snapcache.paths import some_paths
from snapcache.records.disk import Disk
from snapcache.records.lookup import all_failures
from snapcache.records.storage import load_record
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from snapcache.engine.events import Events
    from snapcache.forks.recipe import Recipe
    from snapcache.forks.setup.layers import Layers
    from snapcache.places import Places
    from snapcache.records.task import Task


class Setup(SetupState):
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        events: Events,
        layers: Layers,
        backend: str,
        pipeline: Pipeline | None = None,
    ) -> None:
        super().__init__(task, recipe, events, layers, backend)
        self._pipeline = pipeline or Pipeline()

    def perform(self) -> bool:
        """Returns whether all went well. Raises UnavailableError before a step has run."""
        if self.recipe.materialize:
            self.layers.scrutiny = BYTES
        elif self.backend == COPY:
            self.layers.scrutiny = STATS
        if self.recipe.snapshot:
            from snapcache.forks.snapshots.catalog import tree_in

            with self.task.places.open_data() as store:
                self.base_tree = tree_in(store, self.recipe.snapshot)
                self.base = self.layers.hold(store, self.base_tree)
        for line in self.recipe.setup:
            began = time.monotonic()
            kind = StepKind(self, step_task(self.task, line, self.recipe.setup_folder))
            step = kind.step
            step.outcome = self._pipeline.perform(kind)
            step.seconds = time.monotonic() - began
            self.steps.append(step)
            if step.outcome.warning not in ("", step.outcome.sentence):
                self.events.warn(step.outcome.warning)
            if not step.folder:
                return False
            if step.installed.unlayered:
                self.events.warn(
                    f"`{os.fsdecode(line)}` changes {some_paths(step.installed.unlayered)}, and no "
                    "fork sees what a setup does to git's history; run that step in the workspace"
                )
        return True


def first_failure(
    places: Places,
    workspace: bytes,
    record_names: Iterable[bytes],
    environment: Mapping[bytes, bytes],
) -> str:
    """The first of these records' observations that no longer holds, in words."""
    try:
        with places.open_cache() as store:
            disk = Disk(workspace, store.stat_cache)
            for name in filter(None, record_names):
                for failure in all_failures(
                    load_record(store, name), disk, environment, strict=False
                ):
                    from snapcache.records.explanations import describe_failure

                    return describe_failure(failure, disk)
    except (StoreError, OSError):
        pass  # evicted
    return ""
