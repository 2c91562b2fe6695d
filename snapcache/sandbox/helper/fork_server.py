"""The process that starts the keepers of a sandbox and its forks, quicker than a new Python.

Standard input is a socket to the caller. Each request brings another, on which a new keeper takes
calls of its methods. When that one ends, so does its sandbox.
"""

from __future__ import annotations

import gc
import importlib
import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress

from snapcache.process.descendants import adopt_orphans
from snapcache.sandbox.helper.command_server import take_over_stdin
from snapcache.sandbox.helper.keeper import Keeper
from snapcache.sandbox.helper.requests import next_request, payload_from, send_failure, send_payload

# Or each keeper would load them again.
_LINUX_MODULES = (
    "backends.overlay.read_only_host",
    "forks.checkpoints.marks",
    "host.mounts",
    "tracing.seccomp",
    "tracing.tracer",
)


def main() -> None:
    caller = take_over_stdin()
    for name in _LINUX_MODULES if sys.platform == "linux" else ():
        importlib.import_module(f"snapcache.{name}")
    gc.freeze()  # A collection would copy every page that a keeper shares with us.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := next_request(caller)[1]:
        # Without room for a process, the caller finds its socket closed.
        with socket.socket(fileno=descriptors[0]) as line, suppress(OSError):
            if os.fork() == 0:
                try:
                    caller.close()
                    _keep(line)
                finally:
                    os._exit(0)
    with suppress(ChildProcessError):
        os.wait()
    # Python's own clean-up would only keep the caller waiting.
    os._exit(0)


def _keep(caller: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans()
    with ExitStack() as held:
        keeper = Keeper(caller, held)
        while (message := next_request(caller))[0]:
            line, *controls = message[1]
            with ExitStack() as passed:
                passed.callback(os.close, line)
                sockets = [passed.enter_context(socket.socket(fileno=each)) for each in controls]
                try:
                    method, arguments = payload_from(line)
                    send_payload(line, getattr(keeper, method)(*sockets, *arguments))
                except Exception as error:  # This process has no stderr for a traceback.
                    send_failure(line, error)
