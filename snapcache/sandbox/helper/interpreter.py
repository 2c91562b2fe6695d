"""Starts this same snapcache in a process of its own."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import snapcache_store
from snapcache.errors import UnavailableError


def python_argv(module: str, words: Sequence[bytes] = ()) -> list[bytes]:
    """Calls the module's `main`. No PYTHON* variable, and no file of the workspace, has a say."""
    if not sys.executable:
        raise UnavailableError("this Python does not know its own program; set sys.executable")
    # After the standard library: where we were loaded from, and then where the caller looks.
    packages = (sys.modules["snapcache"], snapcache_store)
    ours = [os.path.dirname(package.__path__[0]) for package in packages]
    search_path = [at for at in (*ours, *sys.path) if isinstance(at, str) and at[:1] == "/"]
    code = f"import sys; sys.path += {search_path!a}; from {module} import main; main()"
    return [os.fsencode(sys.executable), b"-I", b"-S", b"-c", code.encode(), *words]


def start_python(module: str) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """With a socket as its standard input. In its own session, it is apart from any terminal."""
    ours, theirs = socket_pair()
    with theirs:
        try:
            process = subprocess.Popen(
                python_argv(module),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        except BaseException:
            ours.close()
            raise
    return process, ours


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Blocking, whatever default timeout the caller has set."""
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair


def end_writing(connection: socket.socket) -> None:
    """Unlike closing, this is heard even if the caller has forked meanwhile."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
