"""Carries out a plan of `snapcache wasm`."""

from __future__ import annotations

import time

from snapcache.engine.journal import append_run
from snapcache.engine.wasm.kind import WasmKind
from snapcache.plans.result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.engine.events import Events
    from snapcache.engine.pipeline import Pipeline
    from snapcache.engine.wasm.task import Usage
    from snapcache.plans.plan import Plan
    from snapcache.records.outcome import Outcome
    from snapcache.settings.context import Context

_ERROR_FIELDS = ("budget", "seconds", "limit", "module", "name")


def perform(context: Context, plan: Plan, pipeline: Pipeline, events: Events) -> Result:
    kind = WasmKind(plan.wasm_task(context), events)
    if kind.wasm.outputs:
        from snapcache.writing.transaction import settle_cut_write

        settle_cut_write(context.places, kind.wasm.root, events.warn)
    outcome = pipeline.perform(kind)
    seconds = time.monotonic() - context.began
    append_run(kind.wasm, outcome, seconds, plan.verb)
    return _WasmResult(outcome, seconds, kind.usage)


class _WasmResult(Result):
    def __init__(self, outcome: Outcome, seconds: float, usage: Usage) -> None:
        super().__init__(outcome, seconds)
        self._usage = usage

    def fields(self) -> dict[str, Any]:
        failure = self._usage.failure
        details = failure and {k: v for k, v in vars(failure).items() if k in _ERROR_FIELDS}
        return {
            **super().fields(),
            "fuel_used": self._usage.fuel_used,
            "peak_memory": self._usage.peak_memory,
            "error": failure and failure.kind,
            "error_details": details,
        }
