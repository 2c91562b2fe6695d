"""One run of one module, from its bytes to its result or its typed error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

import wasmtime

from snapcache.wasm import limits as fixed
from snapcache.wasm.compiled import CompiledCode, save_compiled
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
from snapcache.wasm.limits import Limits, exact_size
from snapcache.wasm.memory import Memory
from snapcache.wasm.module import ModuleFile, read_module, to_binary
from snapcache.wasm.watch import Watch
from snapcache_store.digest import digest_bytes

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
        self._resources = ExitStack()
        self._logged = 0
        if on_log:
            self._grant_log(on_log)

    def supervise(self, work: Callable[[], T]) -> T:
        def work_and_free() -> T:
            # On the guest's thread: a caller that gives up on it must not free what it runs on.
            with self._resources:
                self._resources.callback(self.memory.close)
                return work()

        try:
            return self.watch.run(work_and_free)
        except WasmError as error:
            error.fuel_used, error.peak_memory = self.fuel_used, self.memory.peak
            raise

    def load(self, source: bytes | ModuleFile) -> None:
        """Learn the module's interface and check its imports. Nothing is compiled yet."""
        config = new_config()
        self.memory.serve(config)
        # An engine for each guest, because all stores of an engine share one epoch.
        self._engine = self._resources.enter_context(wasmtime.Engine(config))
        self._module: wasmtime.Module | None = None
        code = None
        if isinstance(source, ModuleFile):
            code = source.code
        elif self._host.compiled is not None:
            code = CompiledCode(self._host.compiled, digest_bytes(source))
        if code and (found := code.load(self._engine)):
            self._module, self.interface = self._resources.enter_context(found[0]), found[1]
        else:
            source = read_module(source.path) if isinstance(source, ModuleFile) else source
            self._digest = digest_bytes(source)  # A file may have changed since it was hashed.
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
                limit, f"the guest printed more than {exact_size(limit)}; raise --max-log"
            )

    def execute(self, calls: Sequence[tuple[str, Sequence[Number]]]) -> tuple[Number, ...]:
        """Make the calls in order, in one fresh instance. Returns the results of the last."""
        module = self._module or self._resources.enter_context(self._compile())
        with wasmtime.Store(self._engine) as store:
            return self._run(store, module, calls)

    def _grant_log(self, on_log: Callable[[str], None]) -> None:
        def log(address: int, size: int) -> None:
            self.memory.check(address, size)
            self.charge_log(size + 1)
            on_log(self.memory.read(address, size).decode(errors="replace"))

        self.granted[LOG] = HostFunction(Signature(("i32", "i32"), ()), log)

    def _compile(self) -> wasmtime.Module:
        from snapcache.wasm.compiler import compile_binary

        waited = False

        def on_wait() -> None:
            nonlocal waited
            self.watch.check()
            if self._host.on_compile:
                waited = True
                self._host.on_compile(True)

        try:
            code = compile_binary(self._binary, on_wait)
        finally:
            if waited and self._host.on_compile:
                self._host.on_compile(False)
        if self._host.compiled is not None:
            save_compiled(self._host.compiled, self._digest, code, self.interface)
        return wasmtime.Module.deserialize(self._engine, code)

    def _run(
        self,
        store: wasmtime.Store,
        module: wasmtime.Module,
        calls: Sequence[tuple[str, Sequence[Number]]],
    ) -> tuple[Number, ...]:
        budget = self._limits.fuel or fixed.MAX_FUEL
        # wasmtime looks only at calls and loops. One spare unit shows an overrun between them.
        tank = budget + 1
        # It also charges for laying out data, by the host's page size. That can be left out
        # unless a start function runs in the same step.
        store.set_fuel(tank if self.interface.has_start else fixed.MAX_FUEL)
        store.set_epoch_deadline(1)
        store.set_limits(table_elements=fixed.MAX_TABLE_ELEMENTS, tables=fixed.MAX_TABLES)
        names = [(item.module, item.name) for item in self.interface.imports]
        bindings = {name: Binding(store, self.granted[name], self.watch) for name in set(names)}
        result = None
        try:
            self.watch.arm(store.engine.increment_epoch)
            instance = wasmtime.Instance(store, module, [bindings[name].function for name in names])
            if not self.interface.has_start:
                store.set_fuel(tank)
            for name, arguments in calls:
                result = _exported_function(store, instance, name)(store, *arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            self.watch.stop(TrapError(root_cause(error)))
        finally:
            self.watch.disarm()
        self.fuel_used = min(max(tank - store.get_fuel(), 0), budget)
        if not store.get_fuel():
            raise FuelExhaustedError(budget)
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
