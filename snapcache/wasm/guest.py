"""One run of one module, from its bytes to its result or its typed error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import wasmtime

from snapcache.wasm import limits as fixed
from snapcache.wasm.compiled import load_module
from snapcache.wasm.engine import new_config, root_cause
from snapcache.wasm.errors import (
    ExportError,
    FuelExhaustedError,
    OutputLimitExceededError,
    TrapError,
    WasmError,
    quoted,
)
from snapcache.wasm.host import Host
from snapcache.wasm.imports import LOG, Binding, HostFunction, check_imports
from snapcache.wasm.interface import Interface, Signature, read_interface
from snapcache.wasm.limits import Limits, format_size
from snapcache.wasm.memory import Memory
from snapcache.wasm.module import to_binary
from snapcache.wasm.watch import Watch

T = TypeVar("T")
Number = int | float
_LISTED_EXPORTS = 8


class Guest:
    """Grant imports, then inside `supervise`: `load`, `signature_of` and `execute`."""

    def __init__(self, limits: Limits, host: Host, on_log: Callable[[str], None] | None) -> None:
        self.watch = Watch(limits.timeout, host.cancel)
        self.memory = Memory(limits.memory, self.watch.stop)
        self.granted: dict[tuple[str, str], HostFunction] = {}
        self.interface = Interface([], {})
        self.fuel_used = 0
        self._limits = limits
        self._host = host
        self._binary = b""
        self._logged = 0
        if on_log:
            self._grant_log(on_log)

    def supervise(self, work: Callable[[], T]) -> T:
        try:
            return self.watch.run(work)
        except WasmError as error:
            error.fuel_used, error.peak_memory = self.fuel_used, self.memory.peak
            raise

    def load(self, source: bytes) -> None:
        self._binary = to_binary(source)
        self.interface = read_interface(self._binary)
        check_imports(self.interface.imports, self.granted)

    def signature_of(self, name: str, remedy: str = "") -> Signature:
        functions = self.interface.functions
        if name not in functions:
            listed = ", ".join(map(quoted, sorted(functions)[:_LISTED_EXPORTS])) or "no function"
            more = ", ..." if len(functions) > _LISTED_EXPORTS else ""
            raise ExportError(name, f"is missing; the module exports {listed}{more}{remedy}")
        return functions[name]

    def charge_log(self, size: int) -> None:
        self._logged += size
        if self._logged > (limit := self._limits.log):
            raise OutputLimitExceededError(
                limit, f"the guest printed more than {format_size(limit)}; raise --max-log"
            )

    def execute(self, calls: Sequence[tuple[str, Sequence[Number]]]) -> tuple[Number, ...]:
        """Make the calls in order, in one fresh instance. Returns the results of the last."""
        config = new_config()
        self.memory.serve(config)
        try:
            # An engine for each guest, because all stores of an engine share one epoch.
            with (
                wasmtime.Engine(config) as engine,
                self._compile(engine) as module,
                wasmtime.Store(engine) as store,
            ):
                return self._run(store, module, calls)
        finally:
            self.memory.close()

    def _grant_log(self, on_log: Callable[[str], None]) -> None:
        def log(address: int, size: int) -> None:
            self.memory.check(address, size)
            self.charge_log(size + 1)
            on_log(self.memory.read(address, size).decode(errors="replace"))

        self.granted[LOG] = HostFunction(Signature(("i32", "i32"), ()), log)

    def _compile(self, engine: wasmtime.Engine) -> wasmtime.Module:
        waited = False

        def on_wait() -> None:
            nonlocal waited
            self.watch.check()
            if self._host.on_compile:
                waited = True
                self._host.on_compile(True)

        try:
            return load_module(engine, self._binary, self._host.compiled, on_wait)
        finally:
            if waited and self._host.on_compile:
                self._host.on_compile(False)

    def _run(
        self,
        store: wasmtime.Store,
        module: wasmtime.Module,
        calls: Sequence[tuple[str, Sequence[Number]]],
    ) -> tuple[Number, ...]:
        budget = self._limits.fuel or fixed.MAX_FUEL
        # wasmtime charges for laying out data by the host's page size, which is not the guest's
        # doing. That can be left out unless a start function runs in the same step.
        store.set_fuel(budget if self.interface.has_start else fixed.MAX_FUEL)
        store.set_epoch_deadline(1)
        store.set_limits(table_elements=fixed.MAX_TABLE_ELEMENTS, tables=fixed.MAX_TABLES)
        names = [(item.module, item.name) for item in self.interface.imports]
        bindings = {name: Binding(store, self.granted[name], self.watch) for name in set(names)}
        result = None
        try:
            self.watch.arm(store.engine.increment_epoch)
            instance = wasmtime.Instance(store, module, [bindings[name].function for name in names])
            if not self.interface.has_start:
                store.set_fuel(budget)
            for name, arguments in calls:
                result = _exported_function(store, instance, name)(store, *arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            is_dry = getattr(error, "trap_code", None) == wasmtime.TrapCode.OUT_OF_FUEL
            self.watch.stop(FuelExhaustedError(budget) if is_dry else TrapError(root_cause(error)))
        finally:
            self.watch.disarm()
            self.fuel_used = max(budget - store.get_fuel(), 0)
        # Even after a normal return: a guest may carry on from a refused `memory.grow`.
        self.watch.check()
        if result is None:
            return ()
        return tuple(result) if isinstance(result, list) else (result,)


def _exported_function(
    store: wasmtime.Store, instance: wasmtime.Instance, name: str
) -> wasmtime.Func:
    function = instance.exports(store)[name]
    assert isinstance(function, wasmtime.Func)
    return function
