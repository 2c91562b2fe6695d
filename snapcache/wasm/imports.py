"""Host functions: which a guest may import, and how wasmtime calls them."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import wasmtime
from wasmtime import _bindings as ffi

from snapcache.wasm.errors import DisallowedImportError
from snapcache.wasm.interface import Import, Signature
from snapcache.wasm.watch import Watch

WASI = "wasi_snapshot_preview1"
LOG = ("host", "log")

_Callback = ctypes.CFUNCTYPE(ctypes.c_size_t, *[ctypes.c_size_t] * 4)
_NO_FINALIZER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)()
# Each value has a slot of 16 bytes, little-endian on every host.
_SLOTS = {"i32": "I12x", "i64": "Q8x"}


class HostFunction(NamedTuple):
    """`call` takes unsigned numbers, and returns at most one i32."""

    signature: Signature
    call: Callable[..., int | None]


Granted = Mapping[tuple[str, str], HostFunction]


def check_imports(imports: Iterable[Import], granted: Granted) -> None:
    for module, name, signature in imports:
        function = granted.get((module, name))
        if function is None:
            raise DisallowedImportError(module, name, _why_not(module, name, granted))
        if signature != function.signature:
            raise DisallowedImportError(module, name, f"its type must be {function.signature}")


def _why_not(module: str, name: str, granted: Granted) -> str:
    if (module, name) == LOG:
        return "grant it with --allow-log"
    if module == WASI and not any(key[0] == WASI for key in granted):
        return "WASI is granted to a program run, not to --invoke"
    return "only WASI preview 1 and host::log can be granted"


class Binding:
    """A host function as wasmtime calls it. It must outlive the store.

    `wasmtime.Func` costs ten times as much a call, and passes exceptions through one global
    variable, so that one thread's failure can be raised in another.
    """

    def __init__(self, store: wasmtime.Store, function: HostFunction, watch: Watch) -> None:
        parameters, results = function.signature
        slots = struct.Struct("<" + "".join(_SLOTS[kind] for kind in parameters))
        unpack, slots_at = slots.unpack, (ctypes.c_char * slots.size).from_address
        call, result_at = function.call, ctypes.c_uint32.from_address

        def enter(_data: int, _caller: int, values: int, _count: int) -> int:
            try:
                watch.check()
                result = call(*unpack(slots_at(values)))
                if result is not None:
                    result_at(values).value = result
                return 0
            except BaseException as error:  # ctypes would print it, and let the guest go on.
                watch.stop(error)
                return ctypes.cast(ffi.wasmtime_trap_new(b"stop", 4), ctypes.c_void_p).value or 0

        self._callback = _Callback(enter)
        function_type = wasmtime.FuncType(_value_types(parameters), _value_types(results))
        raw = ffi.wasmtime_func_t()
        ffi.wasmtime_func_new_unchecked(
            store._context(),
            function_type.ptr(),
            ctypes.cast(self._callback, ffi.wasmtime_func_unchecked_callback_t),
            None,
            _NO_FINALIZER,
            ctypes.byref(raw),
        )
        self.function = wasmtime.Func._from_raw(raw)


def _value_types(kinds: Iterable[str]) -> list[wasmtime.ValType]:
    return [wasmtime.ValType.i32() if kind == "i32" else wasmtime.ValType.i64() for kind in kinds]
