"""Calls one exported function. It gets no WASI."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snapcache.wasm.guest import Guest
from snapcache.wasm.host import Host
from snapcache.wasm.interface import Signature
from snapcache.wasm.limits import Limits
from snapcache.wasm.module import ModuleFile
from snapcache.wasm.values import convert_arguments

# A library built with wasi-sdk runs its constructors here.
_INITIALIZE = "_initialize"


class CallResult(NamedTuple):
    values: tuple[int | float, ...]
    types: tuple[str, ...]
    fuel_used: int
    peak_memory: int


def call_function(
    module: bytes | ModuleFile,
    name: str,
    arguments: Sequence[int | float | str] = (),
    *,
    limits: Limits | None = None,
    on_log: Callable[[str], None] | None = None,
    host: Host | None = None,
) -> CallResult:
    """`module` is binary or text. `on_log` grants `host::log`. Raises a WasmError."""
    guest = Guest(limits or Limits(), host or Host(), on_log)

    def work() -> CallResult:
        guest.load(module)
        signature = guest.signature_of(name)
        calls = [(name, convert_arguments(name, signature, arguments))]
        if name != _INITIALIZE and guest.interface.functions.get(_INITIALIZE) == Signature((), ()):
            calls.insert(0, (_INITIALIZE, []))
        values = guest.execute(calls)
        return CallResult(values, signature.results, guest.fuel_used, guest.memory.peak)

    return guest.supervise(work)
