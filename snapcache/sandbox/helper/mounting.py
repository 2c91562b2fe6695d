"""Starts the helper of a sandbox's fork, in the fork's namespaces, and can start it anew."""

from __future__ import annotations

import os
import socket
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from snapcache.backends.scratch import Scratch
from snapcache.forks.installer_caches import adjusted_environment
from snapcache.forks.private_backend import OVERLAY
from snapcache.places import Places
from snapcache.process.descendants import descendants, kill_descendants
from snapcache.process.job import Job
from snapcache.process.private_network import enter_private_network
from snapcache.records.task import Options, Task
from snapcache.sandbox.helper import command_server
from snapcache.sandbox.helper.cached import Caching
from snapcache.sandbox.helper.requests import payload_from, send_failure, send_payload
from snapcache.sandbox.helper.runner import Adapter
from snapcache_store.files import make_folders, read_or_empty

if TYPE_CHECKING:
    from snapcache.forks.private_backend import Private


class Mounting:
    """For an overlay it keeps what must outlast a mount: the network, and the private /tmp."""

    def __init__(
        self, places: Places, variables: Mapping[bytes, bytes], *, has_private_network: bool
    ) -> None:
        self._places = places
        self._variables = variables
        self._has_private_network = has_private_network
        self._namespaces: list[int] = []
        self.pid = 0

    def make_ram(self, workspace: bytes, held: ExitStack) -> bytes:
        """Returns a folder that is in RAM for every later helper."""
        from snapcache.backends.overlay.backend import mounting_failures

        scratch = Scratch(self._places.scratch_parents(b"/tmp"), workspace)
        held.callback(scratch.close)

        def enter() -> None:
            with mounting_failures():
                from snapcache.host import mounts

                mounts.enter_mount_namespace()
                mounts.mount_ram(scratch.path + b"/ram")
            if self._has_private_network:
                enter_private_network()

        reader, writer = os.pipe()

        def wait() -> None:
            os.close(writer)
            os.read(reader, 1)

        try:
            child = _start_child(enter, wait)
            from snapcache.host.namespaces import namespaces_of

            self._namespaces = namespaces_of(child)
        finally:
            os.close(reader)
            os.close(writer)
        os.waitpid(child, 0)
        return scratch.path + b"/ram"

    def start(
        self, control: socket.socket, backend: Private, variables: Mapping[bytes, bytes]
    ) -> None:
        """`variables` are for every command."""
        places, is_overlay = self._places, backend.name == OVERLAY
        caching = Caching(backend.seen_at, self._variables, self._has_private_network, backend.name)

        def enter() -> None:
            nonlocal caching
            if is_overlay:
                from snapcache.host.namespaces import join

                caching = caching._replace(cache=_way_to_cache(places))
                join(self._namespaces)
            elif self._has_private_network:
                enter_private_network()
            backend.mount()

        def fit(job: Job) -> Job:
            task = Task(
                job.argv,
                Options(),
                workspace=backend.seen_at,
                folder=job.folder,
                environment=job.environment,
                places=places,
            )
            job.environment = {**variables, **adjusted_environment(task, ())}
            return backend.moved(job) if hasattr(backend, "moved") else job

        def serve() -> None:
            command_server.serve(control, Adapter(caching, mend_renames=is_overlay, fit=fit))

        self.pid = _start_child(enter, serve, control.fileno())

    def is_idle(self) -> bool:
        """Whether all its processes are copies of ours, and so none is a command's."""
        own = _command_line(os.getpid())
        return all(_command_line(pid) == own for pid in descendants(os.getpid()))

    def stop(self) -> None:
        kill_descendants()
        with suppress(ChildProcessError):
            while True:
                os.wait()


def _start_child(enter: Callable[[], None], then: Callable[[], None], kept: int = -1) -> int:
    """Returns once `enter` is done, or raises what that has raised. It has no socket but `kept`."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            _close_sockets_but(kept)
            try:
                enter()
            except Exception as error:
                send_failure(writer, error)
            else:
                send_payload(writer, None)
                then()
        finally:
            os._exit(0)
    os.close(writer)
    try:
        payload_from(reader)
    finally:
        os.close(reader)
    return child


def _close_sockets_but(kept: int) -> None:
    """The caller must see the end of its lines when the keeper dies."""
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if number != kept and stat.S_ISSOCK(os.fstat(number).st_mode):
                os.dup2(0, number, inheritable=False)


def _way_to_cache(places: Places) -> bytes:
    """A descriptor stays with the host's mount, which can be written."""
    with suppress(OSError):
        make_folders(places.cache, sync=False)
        return b"/proc/self/fd/%d/." % os.open(places.cache, os.O_PATH)
    return places.cache


def _command_line(pid: int) -> bytes:
    return read_or_empty(f"/proc/{pid}/cmdline")
