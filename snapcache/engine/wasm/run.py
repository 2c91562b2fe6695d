"""A real run of a wasm task."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from snapcache.capture.log_writer import LogWriter
from snapcache.engine.events import Events
from snapcache.engine.kind import Run
from snapcache.engine.wasm.compiling_notice import CompilingNotice
from snapcache.engine.wasm.delivery import Delivery
from snapcache.engine.wasm.mtimes import MTIMES
from snapcache.engine.wasm.observations import ObservedFolder
from snapcache.engine.wasm.outputs import Outputs
from snapcache.engine.wasm.task import (
    Usage,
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
from snapcache.records.outcome import MISS, Outcome
from snapcache.records.record import Record
from snapcache.wasm.errors import WasmError, WasmTimeoutError, printable
from snapcache.wasm.grants import Grant
from snapcache.wasm.host import Host
from snapcache.wasm.limits import Limits
from snapcache.wasm.module import ModuleFile
from snapcache_store.errors import StoreError
from snapcache_store.files import write_all
from snapcache_store.store import Store

if TYPE_CHECKING:
    from snapcache.records.key import Key


class WasmRun(Run):
    """Only the run shows whether stdin belongs in the key, so `take_key` is told that."""

    def __init__(
        self,
        task: WasmTask,
        outcome: Outcome,
        usage: Usage,
        events: Events,
        take_key: Callable[[Key], None],
    ) -> None:
        super().__init__(outcome)
        self._task = task
        self._usage = usage
        self._events = events
        self._take_key = take_key
        self._limits = Limits(**task.limits)
        self._log = LogWriter(task.scratch_parents)
        self._compiling = CompilingNotice(task, events)
        self._sources: list[ObservedFolder] = []
        self._outputs: Outputs | None = None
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
        self._started_ns = file_clock_after(time.time_ns()) if is_kept or task.outputs else 0
        self._began = time.monotonic()

    def execute(self, untraceable: str) -> None:
        task, outcome, usage = self._task, self.outcome, self._usage
        host = Host(task.places.compiled, on_compile=self._note_compiling)
        try:
            outputs = self._run(host) if task.invoke is None else self._call(task.invoke, host)
        except WasmError as error:
            usage.failure, outcome.error, outcome.status = error, str(error), error.exit_code
            usage.fuel_used, usage.peak_memory = error.fuel_used, error.peak_memory
            if isinstance(error, WasmTimeoutError):
                raise UncacheableError(Reason.TIMED_OUT, f"{error.seconds:g} s") from None
            raise UncacheableError(Reason.FAILED, f"the error {error.kind}") from None
        except BrokenPipeError:
            outcome.status = -signal.SIGPIPE
            raise UncacheableError(Reason.INTERRUPTED, "a closed pipe") from None
        finally:
            outcome.command_seconds = time.monotonic() - self._began
        if outcome.status:
            raise UncacheableError(Reason.FAILED, f"exit code {outcome.status}")
        self._outputs = outputs

    def capture(self, store: Store) -> Record:
        task, usage, outputs = self._task, self._usage, self._outputs
        assert outputs is not None
        stdin, offsets = self._stdin_as_input()
        if module_digest(task, store.stat_cache) != self._module.digest:
            raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(task.name))
        disk = Disk(task.root, store.stat_cache)
        record = Record(
            argv=task.argv,
            seconds=self.outcome.command_seconds,
            observations=[
                observation
                for source in self._sources
                for observation in source.observations(disk, self._started_ns)
            ],
            changes=outputs.storable_changes(),
            offsets=offsets,
            details={
                "fuel_used": usage.fuel_used,
                "peak_memory": usage.peak_memory,
                MTIMES: tuple(outputs.mtimes.items()),
            },
        )
        with store.blobs.writer() as writer:
            for content in outputs.contents.values():
                writer.add(bytes(content))
            record.log, record.log_size = self._log.save(writer)
        self._take_key(key_of_wasm(task, self._module.digest, stdin))
        return record

    def deliver(self) -> None:
        try:
            if self._outputs:
                mtimes = self._outputs.mtimes
                self._outputs.write(Delivery(self._task, self._events, mtimes, self._started_ns))
        except SnapcacheError as error:
            self.outcome.error, self.outcome.status = str(error), error.exit_code

    def close(self) -> None:
        self._log.close()

    def _emit(self, stream: int, data: bytes) -> None:
        if self.outcome.kind == MISS:
            self._log.add(stream, data)
        write_all(stream, data)

    def _call(self, name: str, host: Host) -> Outputs:
        from snapcache.wasm.calls import call_function
        from snapcache.wasm.values import format_value

        task = self._task
        arguments = list(map(os.fsdecode, task.arguments))
        result = call_function(
            self._module, name, arguments, limits=self._limits, on_log=self._on_log(), host=host
        )
        self._usage.fuel_used, self._usage.peak_memory = result.fuel_used, result.peak_memory
        for text in map(format_value, result.types, result.values):
            self._emit(1, text.encode() + b"\n")
        return Outputs(task, {})

    def _run(self, host: Host) -> Outputs:
        from snapcache.wasm.programs import run_program

        task = self._task
        with ExitStack() as stack:
            grants = []
            for folder, guest in task.inputs:
                self._sources.append(source := ObservedFolder(task, folder, guest))
                stack.enter_context(source)
                grants.append(Grant(guest, source, writable=(folder, guest) in task.outputs))
            grants += [
                Grant(guest, writable=True)
                for folder, guest in task.outputs
                if (folder, guest) not in task.inputs
            ]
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
        self._usage.fuel_used, self._usage.peak_memory = result.fuel_used, result.peak_memory
        self.outcome.status, self._read_stdin = result.exit_code, result.read_stdin
        return Outputs(task, result.changes)

    def _on_log(self) -> Callable[[str], None] | None:
        if not self._task.allow_log:
            return None
        return lambda line: self._emit(2, printable(line.removesuffix("\n")).encode() + b"\n")

    def _note_compiling(self, is_compiling: bool) -> None:
        self._began = time.monotonic()  # A hit saves the run, not the compiling.
        self._compiling(is_compiling)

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
