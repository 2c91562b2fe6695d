"""A run's process tree in Chrome's trace format, which Perfetto shows."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from snapcache.plans.result import Result
from snapcache.tracing.trace import Span
from snapcache.wording import command_line, printable


def timeline_of(argv: Sequence[bytes], result: Result, began: float) -> dict[str, Any]:
    """`began` is when snapcache started, on the monotonic clock."""
    outcome, origin_ns = result.outcome, int(began * 1e9)
    whole = Span(0, 0, argv, origin_ns, origin_ns + int(result.seconds * 1e9))
    spans = sorted(map(Span._make, outcome.span_values), key=lambda span: span.began_ns)
    fates = {(subtask.pid, tuple(subtask.argv)): subtask for subtask in outcome.subtasks}
    events = [_event(whole, 0, origin_ns, outcome.kind, outcome.sentence)]
    for span, lane in zip(spans, lanes_of(spans), strict=True):
        fate = fates.get((span.pid, tuple(span.argv)))
        kind, reason = (fate.kind, fate.sentence) if fate else ("program", None)
        events.append(_event(span, lane + 1, origin_ns, kind, reason))
    return {
        "traceEvents": events,
        "displayTimeUnit": "ms",
        "otherData": {
            "coordinator_cpu_seconds": outcome.supervisor_seconds,
            "workers_cpu_seconds": sum(subtask.worker_seconds for subtask in outcome.subtasks),
        },
    }


def lanes_of(spans: Sequence[Span]) -> list[int]:
    """A viewer draws a span below one that holds it in the same lane. They come by their starts.

    A program goes below its parent if it fits there, and else to the first lane that is free.
    """
    stacks: list[list[Span]] = []
    lane_of: dict[int, int] = {}
    lanes = []
    for span in spans:
        for stack in stacks:
            while stack and stack[-1].ended_ns <= span.began_ns:
                stack.pop()
        lane = lane_of.get(span.parent, -1)
        above = stacks[lane][-1] if lane >= 0 and stacks[lane] else None
        if above is None or above.pid != span.parent or above.ended_ns < span.ended_ns:
            lane = next((n for n, stack in enumerate(stacks) if not stack), len(stacks))
            stacks += [[]] * (lane == len(stacks))
        stacks[lane].append(span)
        lane_of[span.pid] = lane
        lanes.append(lane)
    return lanes


def _event(span: Span, lane: int, origin_ns: int, kind: str, reason: str | None) -> dict[str, Any]:
    return {
        "name": printable(os.path.basename(span.argv[0] if span.argv else b"?")),
        "cat": kind,
        "ph": "X",
        "ts": (span.began_ns - origin_ns) / 1000,
        "dur": (span.ended_ns - span.began_ns) / 1000,
        "pid": 1,
        "tid": lane,
        "args": {
            "command": printable(command_line(span.argv)),
            "process": span.pid,
            "parent": span.parent,
            "outcome": None if reason is None else kind,
            "reason": reason and printable(reason),
        },
    }
