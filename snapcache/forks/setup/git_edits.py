"""Keeps what a step did to .git/config as edits, so that no snapshot holds the rest of it."""

from __future__ import annotations

from snapcache.records.roots import Roots
from snapcache_store.errors import DamagedError


def edits_between(before: bytes, after: bytes) -> list[tuple[int, int, bytes]]:
    """Each is a range of the old lines, and the text that takes its place."""
    from difflib import SequenceMatcher

    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(start, end, b"".join(new[i:j])) for how, start, end, i, j in steps if how != "equal"]


def with_edits(text: bytes, edits: object, old: Roots, new: Roots) -> bytes:
    """They may come from a team cache."""
    lines = text.splitlines(keepends=True)
    for edit in edits[::-1] if isinstance(edits, tuple | list) else [None]:
        match edit:
            case (int(start), int(end), bytes(added)):
                lines[start:end] = [old.moved(added, new)]
            case _:
                raise DamagedError("a setup's record is malformed")
    return b"".join(lines)
