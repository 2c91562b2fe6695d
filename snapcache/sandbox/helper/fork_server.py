"""The process that holds a sandbox's fork: it makes, compares, clones, saves and removes it.

Its child mounts the fork and is the sandbox's `helper`, so the keeper itself still sees the
workspace as it is. Standard input is a socket to the caller; when that ends, so does the sandbox.
"""

from __future__ import annotations

import os
import socket
from typing import TYPE_CHECKING

from snapcache.engine.events import Events
from snapcache.errors import SnapcacheError
from snapcache.forks.installer_caches import adjusted_environment
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.private_backend import OVERLAY
from snapcache.forks.recipe import Recipe
from snapcache.forks.setup.layers import Layers
from snapcache.forks.setup.setup import Setup
from snapcache.places import Places
from snapcache.process.descendants import adopt_orphans, kill_descendants
from snapcache.process.job import Job
from snapcache.records.task import Options, Task
from snapcache.sandbox.helper import command_server
from snapcache.sandbox.helper.requests import (
    CHANGES,
    CLONE,
    COMMIT,
    name_taken,
    next_request,
    payload_from,
    send_failure,
    send_payload,
)
from snapcache_store.errors import StoreError

if TYPE_CHECKING:
    from snapcache.forks.private_backend import Private

_FAILURES = (SnapcacheError, StoreError, OSError, RecursionError)


class _Places(Places):
    """A fork that is opened while `scratch_for_forks` is set is kept there, unlisted."""

    scratch_for_forks = b""

    @property
    def named_forks(self) -> bytes:
        return self.scratch_for_forks or super().named_forks


def main() -> None:
    caller = command_server.take_over_stdin()
    adopt_orphans()
    if descriptors := next_request(caller)[1]:
        line, control = descriptors
        try:
            _keep(caller, line, socket.socket(fileno=control))
        except Exception as error:  # This process has no stderr for a traceback.
            send_failure(line, error)
    # Python's own clean-up would only keep the caller waiting.
    os._exit(0)


def _keep(caller: socket.socket, line: int, control: socket.socket) -> None:
    """With a recipe the fork is new. With a scratch folder it is unnamed, and kept there."""
    variables, name, scratch, recipe = payload_from(line)
    places = _Places(variables)
    places.scratch_for_forks = scratch
    with NamedFork(places, name, may_be_new=bool(recipe)) as fork:
        if recipe and fork.exists:
            raise name_taken(name)
        child = 0
        try:
            if recipe:
                _create(fork, places, **recipe)
            backend = fork.enter(variables, volatile=bool(scratch))
            with control:
                child = _start_helper((caller.fileno(), line), control, backend, places)
            send_payload(line, (backend.name, backend.workspace, backend.seen_at, child))
            _answer(caller, fork, places)
        finally:
            kill_descendants()
            if child:
                os.waitpid(child, 0)
            if scratch or (recipe and not child):
                fork.remove()


def _create(
    fork: NamedFork, places: Places, *, backend: str, workspace: bytes, snapshot: str, tree: bytes
) -> None:
    task = Task((), Options(), workspace=workspace, folder=workspace, environment={}, places=places)
    recipe = Recipe()
    recipe.snapshot = snapshot
    setup = Setup(task, recipe, Events(), Layers(task, Events()), backend)
    setup.base_tree = tree or None  # type: ignore[assignment]
    fork.create(setup)


def _start_helper(
    unneeded: tuple[int, ...], control: socket.socket, backend: Private, places: Places
) -> int:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for descriptor in unneeded:
                os.close(descriptor)
            _be_helper(writer, control, backend, places)
        finally:
            os._exit(0)
    os.close(writer)
    payload_from(reader)
    return child


def _be_helper(keeper: int, control: socket.socket, backend: Private, places: Places) -> None:
    def fit(job: Job) -> Job:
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
    send_payload(keeper, None)
    if backend.name == OVERLAY:
        # Or each command's supervisor would load it again.
        import snapcache.tracing.tracer  # noqa: F401
    command_server.serve(
        control, command_server.Adapter(mend_renames=backend.name == OVERLAY, fit=fit)
    )


def _answer(caller: socket.socket, fork: NamedFork, places: _Places) -> None:
    while (message := next_request(caller))[0]:
        request, (line,) = message
        try:
            payload = payload_from(line)
            if request == CLONE:
                name, places.scratch_for_forks = payload
                fork.clone(name)
            elif request == COMMIT:
                fork.commit(payload)
            send_payload(line, fork.changes() if request == CHANGES else None)
        except _FAILURES as error:
            send_failure(line, error)
        finally:
            os.close(line)
