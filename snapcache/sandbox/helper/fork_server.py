"""The process that holds a sandbox's fork. Each request calls a method of its `Keeper`.

Standard input is a socket to the caller; when that ends, so does the sandbox.
"""

from __future__ import annotations

import os
import socket
from contextlib import ExitStack

from snapcache.process.descendants import adopt_orphans
from snapcache.sandbox.helper.command_server import take_over_stdin
from snapcache.sandbox.helper.keeper import Keeper
from snapcache.sandbox.helper.requests import next_request, payload_from, send_failure, send_payload


def main() -> None:
    caller = take_over_stdin()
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
    # Python's own clean-up would only keep the caller waiting.
    os._exit(0)
