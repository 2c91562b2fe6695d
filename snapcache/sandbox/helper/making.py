"""Makes a sandbox's fork: runs or finds its setup, and freezes its folder."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from snapcache.backends.host_edits import list_workspace
from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError
from snapcache.forks.named.access import PRIVATE_NETWORK
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.stacks import FROZEN
from snapcache.forks.private_backend import OVERLAY, own_folders
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.layers import Layers
from snapcache.forks.setup.setup import Setup
from snapcache.places import Places
from snapcache.process.descendants import kill_descendants
from snapcache.records.task import Options, Task
from snapcache.sandbox.errors import TOLD_BYTES, setup_failure


def make_fork(
    fork: NamedFork,
    places: Places,
    caller: socket.socket,
    variables: Mapping[bytes, bytes],
    *,
    backend: str,
    workspace: bytes,
    snapshot: str,
    tree: bytes,
    lines: Sequence[bytes],
    is_frozen: bool,
    has_private_network: bool,
) -> list[str]:
    """Returns warnings. A `tree` takes the place of the workspace's content."""
    events, recipe = Events(), Recipe()
    recipe.snapshot = snapshot
    task = Task((), Options(), workspace=workspace, folder=workspace, environment={}, places=places)
    layers = Layers(task, events)
    if lines:
        with _while_present(caller):
            setup = _perform(task, variables, lines, snapshot, backend, layers, events)
    else:
        setup = Setup(task, recipe, events, layers, backend)
    setup.base_tree = setup.base_tree or tree or None  # type: ignore[assignment]
    skipped = {
        *own_folders(task),
        *(path for _, each in setup.installed() for path in each.outputs),
    }
    more: dict[str, object] = {PRIVATE_NETWORK: has_private_network}
    with places.open_data() as store:
        if is_frozen and not tree and backend == OVERLAY:
            from snapcache.forks.named.frozen import freeze

            more[FROZEN] = freeze(places, store, workspace, skipped)
        is_live = not tree and FROZEN not in more
        fork.create(setup, list_workspace(workspace, skipped) if is_live else None, more)
    layers.close()
    return events.warnings


def _perform(
    task: Task,
    variables: Mapping[bytes, bytes],
    lines: Sequence[bytes],
    snapshot: str,
    backend: str,
    layers: Layers,
    events: Events,
) -> Setup:
    """With the settings and the team cache that `snapcache fork --setup` would have there."""
    from snapcache.engine.journal import append_run
    from snapcache.engine.pipeline import Pipeline
    from snapcache.forks.setup.preparation import adjusted, checked_recipe
    from snapcache.plans.planning.fork import plan_fork
    from snapcache.plans.services import PlanServices
    from snapcache.settings.context import Context

    os.chdir(task.workspace)
    context = Context((), {**variables, b"PWD": task.workspace}, task.workspace)
    flags = {"setup": tuple(map(os.fsdecode, lines)), "snapshot": snapshot or None}
    plan = plan_fork(context, (), flags)
    recipe = checked_recipe(Recipe.from_stored(plan.recipe), task := plan.task(context))
    task = adjusted(task, Options.from_stored(recipe.setup_options), recipe)
    pipeline = Pipeline(PlanServices(context, plan))
    setup = Setup(task, recipe, events, layers, backend, pipeline)
    with tempfile.TemporaryFile() as output:
        with _printing_to(output.fileno()):
            is_ready = setup.perform()
        for step in setup.steps:
            append_run(step.task, step.outcome, step.seconds, plan.verb)
        if not is_ready:
            output.seek(max(output.seek(0, os.SEEK_END) - TOLD_BYTES, 0))
            step = setup.steps[-1]
            raise setup_failure(step.line, step.outcome.sentence, output.read())
    pipeline.collect()
    os.chdir("/")
    return setup


@contextmanager
def _printing_to(descriptor: int) -> Iterator[None]:
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    try:
        yield
    finally:
        for stream in (1, 2):
            os.dup2(0, stream)


@contextmanager
def _while_present(caller: socket.socket) -> Iterator[None]:
    """A setup may take long. The caller says nothing meanwhile, unless it hangs up."""

    def give_up(*_: object) -> None:
        with suppress(BlockingIOError):
            caller.recv(1, socket.MSG_DONTWAIT)
            kill_descendants()
            raise SnapcacheError("the caller has gone")

    flags = fcntl.fcntl(caller, fcntl.F_GETFL)
    signal.signal(signal.SIGIO, give_up)
    fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETFL, flags | os.O_ASYNC)
    try:
        give_up()
        yield
    finally:
        fcntl.fcntl(caller, fcntl.F_SETFL, flags)
