"""Prints which subtasks of a run ran, and why."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from snapcache.cli.display import print_line
from snapcache.records.outcome import HIT, MISS
from snapcache.wording import command_line, counted, duration

_SHOWN = 20
_LONGEST_COMMAND = 160


def print_subtasks(subtasks: Sequence[Mapping[str, Any]]) -> None:
    """The slowest of those that ran come first."""
    if not subtasks:
        return
    ran = sorted((s for s in subtasks if s["outcome"] != HIT), key=lambda s: -s["seconds"])
    total = counted(len(subtasks), "subtask")
    print_line(f"{total}: {len(subtasks) - len(ran):,} replayed, {len(ran):,} ran")
    for subtask in ran[:_SHOWN]:
        place = "" if subtask["folder"] == b"." else f" (in {os.fsdecode(subtask['folder'])})"
        print_line(f"  {_shortened(command_line(subtask['command']))}{place}")
        fate = "missed" if subtask["outcome"] == MISS else "not stored"
        print_line(f"    {duration(subtask['seconds'])}, {fate}: {subtask['reason']}")
    if len(ran) > _SHOWN:
        print_line(f"  and {len(ran) - _SHOWN:,} more; --json lists them")


def _shortened(line: str) -> str:
    """A compiler's source is at one end or the other."""
    half = _LONGEST_COMMAND // 2
    return line if len(line) <= _LONGEST_COMMAND else f"{line[:half]} ... {line[-half:]}"
