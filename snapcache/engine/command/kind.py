"""A command as the pipeline sees it."""

from __future__ import annotations

import sys

from snapcache.engine.command.key import key_of, with_stdin
from snapcache.engine.kind import Kind
from snapcache.errors import UnavailableError
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from snapcache.engine.kind import Run
    from snapcache.records.disk import Disk
    from snapcache.records.key import Key
    from snapcache.records.lookup import Match, Miss
    from snapcache.records.outcome import Outcome
    from snapcache.records.task import Task
    from snapcache_store.store import Store

_OF_A_TRACED_RUN = (
    *("engine.command.run", "engine.subtask.runner", "engine.subtask.run"),
    *("process.subtasks.worker", "process.execution", "tracing.command_streams"),
)


class CommandKind(Kind):
    is_advised = True

    @property
    def has_subtasks(self) -> bool:
        return not self.task.options.no_subtasks

    def make_key(self) -> Key:
        return key_of(self.task)

    def keys(self) -> Iterable[Key]:
        return filter(None, (with_stdin(self.key), self.key))

    def replay(self, match: Match, store: Store, disk: Disk) -> Outcome | Miss:
        from snapcache.records.replay.hit import replay

        return replay(self.task, match, store, disk, write_all)

    def prepare_run(self) -> None:
        if sys.platform == "linux":
            for module in _OF_A_TRACED_RUN:
                __import__(f"snapcache.{module}", fromlist=("__name__",))

    def new_run(self, outcome: Outcome) -> Run:
        from snapcache.engine.command.run import CommandRun

        return CommandRun(self, outcome)


def on_any_backend(task: Task, perform: Callable[[Kind], Outcome]) -> Outcome:
    """Where no overlay can be mounted, a copy stands in, with a key of its own."""
    if task.options.backend != "overlay":
        return perform(CommandKind(task))
    from snapcache.host import lacks

    if not (cause := lacks.recall(task.places.cache, lacks.OVERLAY)):
        try:
            return perform(CommandKind(task))
        except UnavailableError as error:
            from snapcache.backends.overlay.denial import note_denial

            note_denial(task.places, task.workspace, error)
            cause = str(error)
    warning = f"{cause}; it runs in a copy instead, at another path"
    task.options.backend = "copy"
    outcome = perform(CommandKind(task))
    outcome.warning = outcome.warning or warning
    return outcome
