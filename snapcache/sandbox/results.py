"""What a sandbox answers with. Fields may be added, so none of these is a tuple."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Stat:
    kind: Literal["file", "folder", "link", "other"]
    size: int  # of a file or a link's text; 0 for a folder
    mode: int  # the permission bits
    mtime_ns: int


@dataclass(frozen=True, kw_only=True)
class Change:
    path: str  # relative to the sandbox's root
    kind: Literal["added", "modified", "deleted"]


@dataclass(frozen=True, kw_only=True)
class ExecResult:
    exit_code: int  # or minus the signal that killed it
    stdout: bytes
    stderr: bytes
    seconds: float
    backend: str  # the one that ran it
    # With `cache=True`: what the cache did, and why.
    outcome: Literal["hit", "miss", "uncached"] | None = None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Timing:
    event: Literal["create", "wake"]
    seconds: float
