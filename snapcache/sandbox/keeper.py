"""The process that holds a sandbox's fork: it makes, compares, clones and removes it.

Its child mounts the fork and is the sandbox's `helper`, so the keeper itself still sees the
workspace as it is. Standard input is a socket to the caller; when that ends, so does the sandbox.
"""

from __future__ import annotations

import os
import socket

from snapcache.backends import messages
from snapcache.backends.contract import Job
from snapcache.errors import SnapcacheError
from snapcache.forks.installers import adjusted_environment
from snapcache.forks.layers import Layers
from snapcache.forks.named import NamedFork
from snapcache.forks.opening import OVERLAY
from snapcache.forks.recipe import Events, Recipe
from snapcache.forks.setup import Setup
from snapcache.places import Places
from snapcache.sandbox import helper
from snapcache.sandbox.requests import (
    CHANGES,
    CLONE,
    answer_from,
    name_taken,
    send_answer,
    send_failure,
)
from snapcache.tasks.task import Options, Task
from snapcache_store.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.forks.opening import Private

_FAILURES = (SnapcacheError, StoreError, OSError, RecursionError)


class _Places(Places):
    """A fork that is opened while `scratch_for_forks` is set is kept there, and so is not listed."""

    scratch_for_forks = b""

    @property
    def named_forks(self) -> bytes:
        return self.scratch_for_forks or super().named_forks


def main() -> None:
    line = helper.take_over_stdin()
    control = socket.socket(fileno=socket.recv_fds(line, 1, 1)[1][0])
    control.set_inheritable(False)
    if (message := messages.receive(line.fileno())) is not None:
        try:
            _keep(line.fileno(), control, **message[1])
        except Exception as error:  # This process has no stderr for a traceback.
            send_failure(line.fileno(), error)
    # Python's own clean-up would only keep the caller waiting.
    os._exit(0)


def _keep(
    line: int,
    control: socket.socket,
    *,
    variables: dict[bytes, bytes],
    name: str,
    scratch: bytes,
    recipe: dict[str, Any] | None,
) -> None:
    """With a `recipe` the fork is new. With a `scratch` folder it is unnamed, and kept there."""
    places = _Places(variables)
    places.scratch_for_forks = scratch
    with NamedFork(places, name, may_be_new=bool(recipe)) as fork:
        if recipe and fork.exists:
            raise name_taken(name)
        is_mounted = False
        try:
            if recipe:
                _create(fork, places, **recipe)
            backend = fork.enter(variables)
            child = _start_helper(line, control, backend, places)
            is_mounted = True
            try:
                send_answer(line, (backend.name, backend.workspace, backend.seen_at, child))
                _answer(line, fork, places)
            finally:
                control.shutdown(socket.SHUT_RD)
                os.waitpid(child, 0)
        finally:
            if scratch or (recipe and not is_mounted):
                fork.remove()


def _create(
    fork: NamedFork, places: Places, *, backend: str, workspace: bytes, snapshot: str, tree: bytes
) -> None:
    task = Task((), Options(), workspace=workspace, folder=workspace, environment={}, places=places)
    setup = Setup(task, Recipe(snapshot=snapshot), Events(), Layers(task, Events()), backend)
    setup.base_tree = tree or None  # type: ignore[assignment]
    fork.create(setup)


def _start_helper(line: int, control: socket.socket, backend: Private, places: Places) -> int:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(line)
            _be_helper(writer, control, backend, places)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        answer_from(reader)
    except SnapcacheError:
        os.waitpid(child, 0)
        raise
    return child


def _be_helper(keeper: int, control: socket.socket, backend: Private, places: Places) -> None:
    def adapt(job: Job) -> Job:
        task = Task(
            job.argv,
            Options(),
            workspace=backend.seen_at,
            folder=job.folder,
            environment=job.environment,
            places=places,
        )
        job.environment = adjusted_environment(task, ())
        return backend.moved(job) if hasattr(backend, "moved") else job

    try:
        backend.mount()
    except _FAILURES as error:
        send_failure(keeper, error)
        return
    send_answer(keeper, None)
    if backend.name == OVERLAY:
        # Or each command's supervisor would load it again.
        import snapcache.tracing.tracer  # noqa: F401
    helper.serve(control, helper.Setting(mend_renames=backend.name == OVERLAY, adapt=adapt))


def _answer(line: int, fork: NamedFork, places: _Places) -> None:
    while message := messages.receive(line):
        kind, payload = message
        try:
            if kind == CHANGES:
                send_answer(line, fork.changes())
            elif kind == CLONE:
                name, places.scratch_for_forks = payload
                fork.clone(name)
                send_answer(line, None)
        except _FAILURES as error:
            send_failure(line, error)
