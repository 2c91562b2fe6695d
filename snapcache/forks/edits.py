"""Says which paths were added, modified or deleted. Timestamps never count."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping, Sequence

from snapcache.backends.contract import Difference
from snapcache.backends.sameness import is_same
from snapcache.backends.stack import Stack

ADDED, MODIFIED, DELETED = "added", "modified", "deleted"
Edit = tuple[str, bytes]


def is_folder(path: bytes) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def edits_of(differences: Sequence[Difference], beneath: Stack) -> list[Edit]:
    edits = []
    for path, source in differences:
        before = beneath.find(path)
        if source is None:
            edits += [(DELETED, path)] if before else []
        elif before is None:
            edits.append((ADDED, path))
        elif path != b"." and not is_same(before, source):
            edits.append((MODIFIED, path))
    return edits


def edits_between(before: Mapping[bytes, object], after: Mapping[bytes, object]) -> list[Edit]:
    return [
        (ADDED if path not in before else MODIFIED if path in after else DELETED, path)
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    ]


def without_implied(edits: Iterable[Edit]) -> list[Edit]:
    """A folder that came or went is named only if nothing in it is."""
    ordered = sorted(edits, key=lambda edit: edit[1])
    parents = {path.rpartition(b"/")[0] for _, path in ordered}
    return [(how, path) for how, path in ordered if how == MODIFIED or path not in parents]
