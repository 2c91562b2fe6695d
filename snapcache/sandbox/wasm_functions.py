"""Wasm outside a sandbox: a cached program, or one call of a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from snapcache.errors import UsageError
from snapcache.sandbox.commands import environment_with, input_of
from snapcache.sandbox.functions import RunResult, result_of, timeout_flag, words_of
from snapcache.sandbox.opening import places_at
from snapcache.sandbox.providers.paths import StrPath, encoded
from snapcache.sandbox.task_call import Answer, call_helper
from snapcache.wasm.errors import WasmError
from snapcache.wasm.host import Host
from snapcache.wasm.limits import DEFAULT_FUEL, DEFAULT_MEMORY, DEFAULT_TIMEOUT, Limits
from snapcache.wasm.module import read_module
from snapcache.wording import printable


@dataclass(frozen=True, kw_only=True)
class CallResult:
    values: tuple[int | float, ...]
    fuel_used: int
    peak_memory: int


def call_wasm(
    module: StrPath | bytes,
    function: str,
    args: Sequence[int | float] = (),
    *,
    fuel: int | None = DEFAULT_FUEL,
    timeout: float | None = DEFAULT_TIMEOUT,
    memory: int = DEFAULT_MEMORY,
    on_log: Callable[[str], None] | None = None,
    snapcache_dir: StrPath | None = None,
) -> CallResult:
    """Call an export of a module's file, or of its bytes. `on_log` grants `host::log`."""
    if not isinstance(function, str):
        raise UsageError(f"`function` must be the name of an export, not {function!r:.80}")
    if not isinstance(args, Sequence) or not all(isinstance(each, int | float) for each in args):
        raise UsageError(f"`args` must be a list of numbers, not {args!r:.80}")
    from snapcache.wasm.calls import call_function

    result = call_function(
        module if isinstance(module, bytes) else read_module(encoded(module, "a module")),
        function,
        args,
        limits=Limits(fuel=fuel, timeout=timeout, memory=memory),
        on_log=on_log,
        host=Host(places_at(snapcache_dir).compiled),
    )
    return CallResult(
        values=result.values, fuel_used=result.fuel_used, peak_memory=result.peak_memory
    )


def run_wasm(
    module: StrPath,
    args: Sequence[StrPath] = (),
    *,
    cwd: StrPath = ".",
    env: Mapping[str, str] | None = None,
    stdin: bytes | str = b"",
    timeout: float | None = None,
    options: Sequence[StrPath] = (),
    snapcache_dir: StrPath | None = None,
) -> RunResult:
    """`snapcache wasm`, with `options` as its flags. The program sees no variable but `env`."""
    words = [
        *timeout_flag(timeout),
        *(b"--env=%s=%s" % variable for variable in environment_with({}, env).items()),
        *words_of(options, "options"),
        b"--",
        encoded(module, "a module"),
        *words_of(args, "args"),
    ]
    answer = call_helper([b"wasm", *words], cwd, None, input_of(stdin), snapcache_dir)
    if answer.fields["error"]:
        raise _failure_of(answer)
    return result_of(answer)


def _failure_of(answer: Answer) -> WasmError:
    report = answer.fields
    kind = next(kind for kind in WasmError.__subclasses__() if kind.kind == report["error"])
    # Each kind's constructor composes a message, which we have already.
    error = Exception.__new__(kind, printable(answer.error))
    vars(error).update(report["error_details"])
    error.fuel_used, error.peak_memory = report["fuel_used"], report["peak_memory"]
    return error
