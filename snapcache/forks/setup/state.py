"""How far a setup has come."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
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
        self.base = task.workspace
        self.base_tree: Digest | None = None

    def installed(self) -> list[tuple[bytes, Installed]]:
        return [(step.folder, step.installed) for step in self.steps]
