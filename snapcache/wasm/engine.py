"""wasmtime's settings. Records and machine code know them by snapcache's version."""

from __future__ import annotations

import wasmtime

from snapcache.wasm.errors import quoted
from snapcache.wasm.limits import STACK_SIZE


def new_config() -> wasmtime.Config:
    config = wasmtime.Config()
    config.consume_fuel = True
    config.epoch_interruption = True
    config.max_wasm_stack = STACK_SIZE
    config.cranelift_nan_canonicalization = True
    config.wasm_relaxed_simd_deterministic = True
    config.wasm_exceptions = True
    config.wasm_threads = False
    config.wasm_gc = False
    # `memory` gives a guest one 32-bit memory, which never moves.
    config.wasm_memory64 = False
    config.wasm_multi_memory = False
    config.memory_may_move = False
    # memory_init_cow stays on though `memory` can't use it: without it esbuild's data segments
    # are compiled into code, which takes minutes.
    # Registering it costs a big module milliseconds, and only a native debugger reads it.
    config.native_unwind_info = False
    return config


def root_cause(error: Exception) -> str:
    """The last line of wasmtime's chain of causes, which names what went wrong."""
    line = str(error).strip().rpartition("\n")[2].strip()
    number, separator, rest = line.partition(": ")
    return quoted((rest if separator and number.isdigit() else line).removeprefix("wasm trap: "))
