"""Every public name. Each is a promise for ever, and is described in docs/api.md."""

from snapcache.errors import NotFoundError, SnapcacheError, UnavailableError, UsageError
from snapcache.sandbox.asynchronous import (
    AsyncFiles,
    AsyncProcess,
    AsyncSandbox,
    attach_async_sandbox,
    open_async_sandbox,
)
from snapcache.sandbox.conformance.suite import check_conformance
from snapcache.sandbox.errors import (
    CommandCancelledError,
    CommandStoppedError,
    CommandTimeoutError,
    ConflictError,
    FallbackWarning,
    NativeCommandError,
)
from snapcache.sandbox.files import Files
from snapcache.sandbox.functions import RunResult, Verification, run, verify_run
from snapcache.sandbox.handle import (
    Sandbox,
    attach_sandbox,
    list_sandboxes,
    open_sandbox,
    remove_sandbox,
    remove_snapshot,
)
from snapcache.sandbox.process import Process
from snapcache.sandbox.providers.base import Backend
from snapcache.sandbox.providers.contract import Command, Storage, Traits
from snapcache.sandbox.results import Change, ExecResult, Stat, Timing
from snapcache.sandbox.wasm_functions import CallResult, call_wasm, run_wasm
from snapcache.wasm.errors import (
    DisallowedImportError,
    ExportError,
    FuelExhaustedError,
    InvalidModuleError,
    MemoryLimitExceededError,
    OutputLimitExceededError,
    TrapError,
    WasmError,
    WasmTimeoutError,
)

__all__ = [
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "Backend",
    "CallResult",
    "Change",
    "Command",
    "CommandCancelledError",
    "CommandStoppedError",
    "CommandTimeoutError",
    "ConflictError",
    "DisallowedImportError",
    "ExecResult",
    "ExportError",
    "FallbackWarning",
    "Files",
    "FuelExhaustedError",
    "InvalidModuleError",
    "MemoryLimitExceededError",
    "NativeCommandError",
    "NotFoundError",
    "OutputLimitExceededError",
    "Process",
    "RunResult",
    "Sandbox",
    "SnapcacheError",
    "Stat",
    "Storage",
    "Timing",
    "Traits",
    "TrapError",
    "UnavailableError",
    "UsageError",
    "Verification",
    "WasmError",
    "WasmTimeoutError",
    "attach_async_sandbox",
    "attach_sandbox",
    "call_wasm",
    "check_conformance",
    "list_sandboxes",
    "open_async_sandbox",
    "open_sandbox",
    "remove_sandbox",
    "remove_snapshot",
    "run",
    "run_wasm",
    "verify_run",
]
