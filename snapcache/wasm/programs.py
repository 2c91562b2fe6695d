"""Runs a WASI program. It writes to memory only; the caller decides what becomes of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from snapcache.wasm.errors import ExportError
from snapcache.wasm.grants import Change, Grant
from snapcache.wasm.guest import Guest
from snapcache.wasm.host import Host
from snapcache.wasm.interface import Signature
from snapcache.wasm.limits import Limits
from snapcache.wasm.module import ModuleFile
from snapcache.wasm.wasi.abi import host_functions
from snapcache.wasm.wasi.changes import collect_changes
from snapcache.wasm.wasi.clock import Clock
from snapcache.wasm.wasi.descriptors import Descriptors
from snapcache.wasm.wasi.file_calls import FileCalls
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.path_calls import PathCalls
from snapcache.wasm.wasi.process_calls import Exit, ProcessCalls
from snapcache.wasm.wasi.socket_calls import SocketCalls
from snapcache.wasm.wasi.streams import Sink, Streams

_START = "_start"
# A module that imports none of these has no use for a folder that it was not granted.
_FOLDER_CALLS = ("path_", "fd_prestat_", "fd_readdir")


class ProgramResult(NamedTuple):
    exit_code: int
    # For each writable grant, by its guest path: removals, deepest first, and then each folder
    # before its content. They are given whatever the exit code.
    changes: dict[bytes, list[Change]]
    read_stdin: bool
    fuel_used: int
    peak_memory: int


def run_program(
    module: bytes | ModuleFile,
    argv: Sequence[bytes],
    *,
    environment: Mapping[bytes, bytes] | None = None,
    grants: Sequence[Grant] = (),
    stdin: bytes | int = b"",
    stdout: Sink | None = None,
    stderr: Sink | None = None,
    seed: int = 0,
    limits: Limits | None = None,
    on_log: Callable[[str], None] | None = None,
    host: Host | None = None,
) -> ProgramResult:
    """`argv` starts with the program's name. `stdin` is bytes, or a descriptor that is read only
    as far as the guest asks. `on_log` grants `host::log`. Raises a WasmError.
    """
    limits = limits or Limits()
    guest = Guest(limits, host or Host(), on_log)
    clock = Clock()
    files = FileSystem(grants, limits.output, clock, guest.watch.check)
    streams = Streams(guest, stdin, stdout, stderr)
    descriptors = Descriptors(files)
    variables = dict(environment or {})
    if grants and grants[0].guest != b"/":
        # Go would take the first grant for its working directory.
        variables.setdefault(b"PWD", b"/")
    guest.granted |= host_functions(
        ProcessCalls(guest, descriptors, clock, argv, variables, seed),
        FileCalls(guest, files, descriptors, streams),
        PathCalls(guest, files, descriptors),
        SocketCalls(descriptors),
    )

    def work() -> ProgramResult:
        guest.load(module)
        signature = guest.signature_of(_START, "; call a function with --invoke")
        if signature != Signature((), ()):
            raise ExportError(_START, f"has the type {signature}, and must have () -> ()")
        if any(each.name.startswith(_FOLDER_CALLS) for each in guest.interface.imports):
            descriptors.preopen_root()
        exit_code = 0
        try:
            guest.execute([(_START, [])])
        except Exit as request:
            exit_code = request.code
        changes = collect_changes(files)
        return ProgramResult(
            exit_code, changes, streams.read_stdin, guest.fuel_used, guest.memory.peak
        )

    return guest.supervise(work)
