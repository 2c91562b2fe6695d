"""Runs a wasm task for real, and stores a record if the run allows it."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from snapcache.capture.log_writer import LogWriter
from snapcache.engine.wasm.observations import ObservedFolder
from snapcache.engine.wasm.outputs import Outputs
from snapcache.engine.wasm.replay import look_up
from snapcache.engine.wasm.task import (
    BACKEND,
    WasmOutcome,
    WasmTask,
    key_of_wasm,
    module_digest,
    stdin_content,
)
from snapcache.errors import SnapcacheError
from snapcache.host.clock import file_clock_after
from snapcache.process import descriptors
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.disk import Disk
from snapcache.records.explanations import explain_miss
from snapcache.records.lookup import Miss
from snapcache.records.outcome import MISS, UNCACHED
from snapcache.records.record import Record
from snapcache.records.storage import save_record
from snapcache.wasm.errors import WasmError, WasmTimeoutError, printable
from snapcache.wasm.grants import Grant
from snapcache.wasm.host import Host
from snapcache.wasm.limits import Limits
from snapcache.wasm.module import ModuleFile
from snapcache_store.errors import StoreError
from snapcache_store.files import write_all

if TYPE_CHECKING:
    from snapcache.process.job import Listener
    from snapcache.records.key import Key

OnCompile = Callable[[bool], None]


def run_uncached(
    task: WasmTask, reason: Reason, detail: str = "", on_compile: OnCompile | None = None
) -> WasmOutcome:
    run = _Run(task, WasmOutcome(UNCACHED, BACKEND, reason, detail), write_all, on_compile)
    if outputs := run.execute():
        run.write(outputs)
    return run.outcome


def run_after_miss(
    task: WasmTask, key: Key | None, miss: Miss, on_compile: OnCompile | None = None
) -> WasmOutcome:
    """With no key and an empty miss, this is `--refresh`."""
    try:
        reason, detail = _explain(task, key, miss)
    except (StoreError, OSError) as error:
        outcome = run_uncached(task, Reason.CACHE_UNUSABLE, str(error), on_compile)
        outcome.warning = Reason.CACHE_UNUSABLE.sentence(str(error))
        return outcome
    log = LogWriter(task.scratch_parents)

    def log_and_emit(stream: int, data: bytes) -> None:
        log.add(stream, data)
        write_all(stream, data)

    try:
        run = _Run(task, WasmOutcome(MISS, BACKEND, reason, detail), log_and_emit, on_compile)
        if reason is Reason.RECORD_DAMAGED:
            run.outcome.warning = run.outcome.sentence
        if outputs := run.execute():
            run.store(outputs, log)  # first, while the inputs are as the guest saw them
            run.write(outputs)
        return run.outcome
    finally:
        log.close()


def _explain(task: WasmTask, key: Key | None, miss: Miss) -> tuple[Reason, str]:
    if miss.unusable:
        raise StoreError(miss.unusable)
    with task.places.open_cache() as store:
        if key is not None:
            return explain_miss(store, key, Disk(task.root, store.stat_cache), miss)
        while not isinstance(stale := look_up(task, store)[2], Miss):
            store.refs.delete([stale.name])
        return Reason.REFRESH, ""


class _Run:
    def __init__(
        self, task: WasmTask, outcome: WasmOutcome, emit: Listener, on_compile: OnCompile | None
    ) -> None:
        self.outcome = outcome
        self._task = task
        self._limits = Limits(**task.limits)
        self._emit = emit
        self._on_compile = on_compile
        self._sources: list[ObservedFolder] = []
        self._read_stdin = False
        try:
            with task.places.open_cache() as store:
                digest = module_digest(task, store.stat_cache)
        except (StoreError, OSError):
            digest = module_digest(task, None)
        # Its machine code is checked in the background, while `execute` imports wasmtime.
        self._module = ModuleFile(task.module, digest, task.places.compiled)
        is_kept = outcome.kind == MISS and task.invoke is None
        self._stdin = stdin_content() if is_kept else None
        self._started_ns = file_clock_after(time.time_ns()) if is_kept else 0
        self._began = time.monotonic()

    def execute(self) -> Outputs | None:
        """None unless it succeeded."""
        task, outcome = self._task, self.outcome
        host = Host(task.places.compiled, on_compile=self._note_compiling)
        try:
            outputs = self._run(host) if task.invoke is None else self._call(task.invoke, host)
        except WasmError as error:
            outcome.failure, outcome.error, outcome.status = error, str(error), error.exit_code
            outcome.fuel_used, outcome.peak_memory = error.fuel_used, error.peak_memory
            if isinstance(error, WasmTimeoutError):
                outcome.mark_uncached(Reason.TIMED_OUT, f"{error.seconds:g} s")
            else:
                outcome.mark_uncached(Reason.FAILED, f"the error {error.kind}")
            return None
        except BrokenPipeError:
            outcome.status = -signal.SIGPIPE
            outcome.mark_uncached(Reason.INTERRUPTED, "a closed pipe")
            return None
        finally:
            outcome.command_seconds = time.monotonic() - self._began
        if outcome.status:
            outcome.mark_uncached(Reason.FAILED, f"exit code {outcome.status}")
            return None
        return outputs

    def store(self, outputs: Outputs, log: LogWriter) -> None:
        try:
            self._store(outputs, log)
        except UncacheableError as error:
            self.outcome.mark_uncached(error.reason, error.detail)
        except (StoreError, OSError) as error:
            self.outcome.mark_uncached(Reason.CACHE_UNUSABLE, str(error))
            self.outcome.warning = self.outcome.sentence

    def write(self, outputs: Outputs) -> None:
        try:
            outputs.write()
        except SnapcacheError as error:
            self.outcome.error, self.outcome.status = str(error), error.exit_code

    def _call(self, name: str, host: Host) -> Outputs:
        from snapcache.wasm.calls import call_function
        from snapcache.wasm.values import format_value

        task = self._task
        arguments = list(map(os.fsdecode, task.arguments))
        result = call_function(
            self._module, name, arguments, limits=self._limits, on_log=self._on_log(), host=host
        )
        self.outcome.fuel_used, self.outcome.peak_memory = result.fuel_used, result.peak_memory
        for text in map(format_value, result.types, result.values):
            self._emit(1, text.encode() + b"\n")
        return Outputs(task, {})

    def _run(self, host: Host) -> Outputs:
        from snapcache.wasm.programs import run_program

        task = self._task
        with ExitStack() as stack:
            grants = []
            for place in task.inputs:
                self._sources.append(source := ObservedFolder(task, *place))
                stack.enter_context(source)
                grants.append(Grant(place[1], source, writable=place in task.outputs))
            grants += [Grant(at[1], writable=True) for at in task.outputs if at not in task.inputs]
            result = run_program(
                self._module,
                [task.name, *task.arguments],
                environment=task.variables,
                grants=grants,
                stdin=0,
                stdout=lambda data: self._emit(1, data),
                stderr=lambda data: self._emit(2, data),
                seed=task.seed,
                limits=self._limits,
                on_log=self._on_log(),
                host=host,
            )
        self.outcome.fuel_used, self.outcome.peak_memory = result.fuel_used, result.peak_memory
        self.outcome.status, self._read_stdin = result.exit_code, result.read_stdin
        return Outputs(task, result.changes)

    def _on_log(self) -> Callable[[str], None] | None:
        if not self._task.allow_log:
            return None
        return lambda line: self._emit(2, printable(line.removesuffix("\n")).encode() + b"\n")

    def _note_compiling(self, is_compiling: bool) -> None:
        self._began = time.monotonic()  # A hit saves the run, not the compiling.
        if self._on_compile:
            self._on_compile(is_compiling)

    def _store(self, outputs: Outputs, log: LogWriter) -> None:
        task, outcome = self._task, self.outcome
        stdin, offsets = self._stdin_as_input()
        with task.places.open_cache() as store:
            if module_digest(task, store.stat_cache) != self._module.digest:
                raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(task.name))
            disk = Disk(task.root, store.stat_cache)
            record = Record(
                argv=task.argv,
                seconds=outcome.command_seconds,
                observations=[
                    observation
                    for source in self._sources
                    for observation in source.observations(disk, self._started_ns)
                ],
                changes=outputs.storable_changes(),
                offsets=offsets,
                details={"fuel_used": outcome.fuel_used, "peak_memory": outcome.peak_memory},
            )
            with store.blobs.writer() as writer:
                for content in outputs.contents.values():
                    writer.add(bytes(content))
                record.log, record.log_size = log.save(writer)
            key = key_of_wasm(task, self._module.digest, stdin)
            outcome.record_name = save_record(store, key, record)

    def _stdin_as_input(self) -> tuple[object, list[tuple[int, int]]]:
        if not self._read_stdin:
            return None, []
        if self._stdin is None:
            raise UncacheableError(Reason.READ_STREAM, f"the {descriptors.kind_of(0)} on stdin")
        if descriptors.kind_of(0) != descriptors.FILE:
            return self._stdin, []
        if os.fstat(0).st_ctime_ns >= self._started_ns:
            raise UncacheableError(Reason.CHANGED_DURING_RUN, "the file on stdin")
        return self._stdin, [(0, os.lseek(0, 0, os.SEEK_CUR))]
