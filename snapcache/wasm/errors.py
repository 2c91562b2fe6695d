"""Why a guest gave no result. `kind` is the report's `error`."""

from __future__ import annotations

from snapcache.errors import EXIT_TIMEOUT, SnapcacheError
from snapcache.wasm.limits import exact_size

_MAX_QUOTED = 200


def printable(text: str) -> str:
    """A guest's text, made safe for a terminal."""
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    return printable(text[:_MAX_QUOTED]) + ("..." if len(text) > _MAX_QUOTED else "")


class WasmError(SnapcacheError):
    """`fuel_used` and `peak_memory` say how far the guest got."""

    kind: str
    fuel_used = 0
    peak_memory = 0

    def __reduce__(self) -> tuple[object, ...]:
        # The default would call `__init__` with the message, which breaks process pools.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class FuelExhaustedError(WasmError):
    kind = "fuel_exhausted"

    def __init__(self, budget: int) -> None:
        super().__init__(f"the guest used up its fuel budget of {budget:,}; raise it with --fuel")
        self.budget = budget


class WasmTimeoutError(WasmError):
    kind = "timeout"
    exit_code = EXIT_TIMEOUT

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the guest hit its timeout of {seconds:g} s; raise it with --timeout")
        self.seconds = seconds


class MemoryLimitExceededError(WasmError):
    kind = "memory_limit_exceeded"

    def __init__(self, limit: int, wanted: int) -> None:
        super().__init__(
            f"the guest asked for {exact_size(wanted)}, over its memory limit of "
            f"{exact_size(limit)}; raise it with --memory"
        )
        self.limit = limit


class OutputLimitExceededError(WasmError):
    kind = "output_limit_exceeded"

    def __init__(self, limit: int, message: str) -> None:
        super().__init__(message)
        self.limit = limit


class DisallowedImportError(WasmError):
    kind = "disallowed_import"

    def __init__(self, module: str, name: str, why: str) -> None:
        super().__init__(f"the import {quoted(module)}::{quoted(name)} is not allowed: {why}")
        self.module = module
        self.name = name


class ExportError(WasmError):
    kind = "export"

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"the export '{quoted(name)}' {problem}")
        self.name = name


class InvalidModuleError(WasmError):
    kind = "invalid_module"

    def __init__(self, problem: str) -> None:
        super().__init__(f"the module is invalid: {problem}")


class TrapError(WasmError):
    kind = "trap"

    def __init__(self, cause: str) -> None:
        super().__init__(f"the guest trapped: {cause}")


class CancelledError(WasmError):
    """The caller asked for the stop."""

    kind = "cancelled"

    def __init__(self) -> None:
        super().__init__("the guest was cancelled")
