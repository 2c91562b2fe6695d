"""The process behind a sandbox on disk. It runs each command in a child.

Forking and handling signals are unsafe in the caller's process, which may have threads. Standard
input is a socket to the caller; when that ends, so does every process here.
"""

from __future__ import annotations

import os
import select
import signal
import socket
from collections.abc import Callable
from typing import NamedTuple

from snapcache.errors import SnapcacheError
from snapcache.process import launch
from snapcache.process.descendants import adopt_orphans, kill_descendants
from snapcache.process.execution import Execution
from snapcache.process.job import Job
from snapcache.sandbox.helper.requests import (
    DISCARD,
    RUN,
    next_request,
    payload_from,
    send_failure,
    send_payload,
)
from snapcache_store.files import write_all


class Adapter(NamedTuple):
    """What a backend needs of each command. `fit` changes its job."""

    mend_renames: bool = False
    fit: Callable[[Job], Job] = lambda job: job


def main() -> None:
    serve(take_over_stdin(), Adapter())


def take_over_stdin() -> socket.socket:
    connection = socket.socket(fileno=os.dup(0))
    _silence()
    # The thread that started us may have blocked some.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return connection


def serve(control: socket.socket, adapter: Adapter) -> None:
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        _take_requests(control, adapter)
    finally:
        kill_descendants()


def _take_requests(control: socket.socket, adapter: Adapter) -> None:
    sources = select.poll()
    sources.register(control, select.POLLIN)
    while True:
        for source, _ in sources.poll():
            if source != control.fileno():
                if not os.read(source, 1 << 16):
                    sources.unregister(source)
                    os.close(source)
                continue
            request, descriptors = next_request(control)
            if request == DISCARD:
                sources.register(descriptors[0], select.POLLIN)
            elif request == RUN:
                _start_runner(control, descriptors, adapter)
            else:
                return


def _start_runner(control: socket.socket, descriptors: list[int], adapter: Adapter) -> None:
    line, *streams = descriptors
    try:
        if os.fork() == 0:
            try:
                control.close()
                _run(line, streams, adapter)
            finally:
                os._exit(0)
    except OSError as error:
        send_failure(line, error)
    for descriptor in descriptors:
        os.close(descriptor)


def _run(line: int, streams: list[int], adapter: Adapter) -> None:
    """The caller sends the job on `line`, and ends its half of it to stop the command."""
    # `kill 0` in one command must not reach the others.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    try:
        root, argv, folder, environment = payload_from(line)
        job = adapter.fit(Job(argv, folder, environment))
        job.stop = line
        finished = Execution(root, mend_renames=adapter.mend_renames).run(job)
    except (SnapcacheError, OSError) as error:
        kill_descendants()
        send_failure(line, error)
        return
    if finished.timed_out:
        kill_descendants()
    if finished.start_errno:
        write_all(2, os.fsencode(launch.describe_failure(argv[0], finished.start_errno) + "\n"))
        finished.status = launch.exit_code_for(finished.start_errno)
    _silence()
    send_payload(line, finished.status)


def _silence() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for number in range(3):
        os.dup2(null, number)
    os.close(null)
