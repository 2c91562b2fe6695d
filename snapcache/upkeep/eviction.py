"""Decides what the cache keeps. Touches nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Candidate(NamedTuple):
    """A ref, a layer or a compiled module."""

    name: bytes
    last_use: float
    # The bytes that each of its parts takes; parts may be shared. None if it is damaged.
    parts: Callable[[], Mapping[bytes, int] | None]
    in_use: bool = False
    # Names that stay or go with it.
    companions: tuple[bytes, ...] = ()


@dataclass
class Choice:
    kept: set[bytes] = field(default_factory=set)
    evicted: list[bytes] = field(default_factory=list)
    parts: set[bytes] = field(default_factory=set)
    size: int = 0


def choose(candidates: Iterable[Candidate], *, limit: int, slack: int, used_after: float) -> Choice:
    """Keep what is in use, and then the most recently used that fit in `limit` less `slack`.

    One that could never fit goes by itself, and does not push out those that are older.
    """
    choice = Choice()
    is_full = False
    for candidate in sorted(candidates, key=lambda one: (not one.in_use, -one.last_use)):
        names = (candidate.name, *candidate.companions)
        is_wanted = candidate.in_use or (not is_full and candidate.last_use > used_after)
        parts = candidate.parts() if is_wanted else None
        if parts is None or (sum(parts.values()) > limit and not candidate.in_use):
            choice.evicted += names
            continue
        size = choice.size + sum(cost for part, cost in parts.items() if part not in choice.parts)
        # The slack is no reason to lose a large result that has only just been stored.
        if candidate.in_use or size <= (limit if choice.size < slack else limit - slack):
            choice.kept.update(names)
            choice.parts.update(parts)
            choice.size = size
        else:
            is_full = True
            choice.evicted += names
    return choice
