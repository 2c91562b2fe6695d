"""Turns a binary module into machine code.

Nothing can interrupt wasmtime while it compiles, and a hostile module can make that take
gigabytes. So all but the smallest modules are compiled by a child process with limits.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import wasmtime

from snapcache.errors import UnavailableError
from snapcache.wasm.engine import new_config, root_cause
from snapcache.wasm.errors import InvalidModuleError, quoted
from snapcache.wasm.limits import MAX_COMPILE_MEMORY, MAX_COMPILE_SECONDS, exact_size

_IN_PROCESS_SIZE = 8 << 10
_EXIT_INVALID = 3
_POLL_SECONDS = 0.05
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as c; c.serve_parent()"


def compile_binary(binary: bytes, on_wait: Callable[[], None]) -> bytes:
    """`on_wait` is called often during a long compilation, and may raise to end it."""
    if len(binary) > _IN_PROCESS_SIZE:
        return _compile_in_child(binary, on_wait)
    config = new_config()
    # wasmtime's pool of threads would hang in any process that the caller forks later.
    config.parallel_compilation = False
    try:
        return _compile(config, binary)
    except wasmtime.WasmtimeError as error:
        raise InvalidModuleError(root_cause(error)) from None


def serve_parent() -> None:
    """The child: a module on stdin, and its machine code or what is wrong with it on stdout."""
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    present, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if present == resource.RLIM_INFINITY or present > MAX_COMPILE_MEMORY:
        try:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_COMPILE_MEMORY, ceiling))
        except ValueError:
            pass  # macOS refuses a limit below the address space that is already reserved.
    try:
        sys.stdout.buffer.write(_compile(new_config(), sys.stdin.buffer.read()))
    except wasmtime.WasmtimeError as error:
        sys.stdout.buffer.write(root_cause(error).encode())
        sys.exit(_EXIT_INVALID)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def _compile(config: wasmtime.Config, binary: bytes) -> bytes:
    with wasmtime.Engine(config) as engine, wasmtime.Module(engine, binary) as module:
        return bytes(module.serialize())


def _compile_in_child(binary: bytes, on_wait: Callable[[], None]) -> bytes:
    on_wait()
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,  # Ctrl-C is the parent's to handle.
        )
    except OSError as error:
        raise UnavailableError(f"the wasm compiler can't be started ({error.strerror})") from error
    streams: list[bytes] = []
    # A thread, because `communicate` does not resume sending its input after a timeout.
    talk = threading.Thread(target=lambda: streams.extend(child.communicate(binary)), daemon=True)
    deadline = time.monotonic() + MAX_COMPILE_SECONDS
    talk.start()
    try:
        while talk.is_alive():
            on_wait()
            if time.monotonic() > deadline:
                raise InvalidModuleError(f"it takes more than {MAX_COMPILE_SECONDS} s to compile")
            talk.join(_POLL_SECONDS)
    finally:
        child.kill()
        talk.join()
    code, complaint = streams
    if child.returncode == _EXIT_INVALID:
        raise InvalidModuleError(code.decode())
    if child.returncode < 0:
        raise InvalidModuleError(
            f"the compiler died of signal {-child.returncode}; "
            f"it may use at most {exact_size(MAX_COMPILE_MEMORY)} of memory"
        )
    if child.returncode or not code:
        last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"the wasm compiler failed ({quoted(last_line)})")
    return code
