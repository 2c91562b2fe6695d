"""How far a setup has come."""

from __future__ import annotations

import os
import time

from snapcache.backends.stack import Stack
from snapcache.errors import SnapcacheError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache.engine.events import Events
    from snapcache.forks.recipe import Recipe
    from snapcache.forks.setup.layers import Layers
    from snapcache.forks.setup.steps import Installed, Step
    from snapcache.records.task import Task
    from snapcache_store.digest import Digest


class SetupState:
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
        # An edit since then may not have been seen.
        self.began_ns = time.time_ns()
        self.base = task.workspace
        self.base_tree: Digest | None = None

    def installed(self) -> list[tuple[bytes, Installed]]:
        return [(folder, each) for step in self.steps for _, folder, each in step.layers()]

    def first_edited(self, paths: Iterable[bytes]) -> bytes:
        """One of the workspace's files that has been changed since the setup began; or empty."""
        for path in paths if self.base_tree is None else ():
            place = self.base + b"/" + path
            # One that is gone has left its mark on a folder.
            while not os.path.lexists(place):
                place = os.path.dirname(place)
            if os.lstat(place).st_ctime_ns >= self.began_ns:
                return path
        return b""

    def changed_paths(self) -> list[bytes]:
        """Raises SnapcacheError unless they are still as the setup found them."""
        paths = sorted({path for step in self.steps for path in step.installed.changed})
        below = (child for path in paths for child, _ in Stack(self.base).walk(path))
        if edited := self.first_edited((*paths, *below)):
            raise SnapcacheError(
                f"{os.fsdecode(edited)} was changed while the setup, which changes it too, was "
                "under way; nothing was written, so run it again"
            )
        return paths
