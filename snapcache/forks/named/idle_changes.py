"""Tells a sandbox's own changes from what differs only because the workspace has moved on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from snapcache.backends.baseline import NOTHING, Baseline, base_at
from snapcache.backends.contract import Difference
from snapcache.backends.stack import Stack
from snapcache.forks.edits import Edit
from snapcache.forks.named.base_times import LISTING, known_listing
from snapcache.forks.named.home import Home


def without_idle(
    edits: Sequence[Edit], differences: Sequence[Difference], home: Home
) -> list[Edit]:
    """Leaves out each path that the fork has as it began with it, or as it last applied it."""
    baseline, sources = _bases(home), dict(differences)

    def is_idle(path: bytes) -> bool:
        base, source = baseline.get(path), sources[path]
        with suppress(OSError):
            return base is not None and base.equals(base_at(source) if source else NOTHING)
        return False

    return [edit for edit in edits if not is_idle(edit[1])]


def without_unseen(
    differences: Sequence[Difference], home: Home, beneath: Stack
) -> list[Difference]:
    """A folder that an overlay has made anew hides what the user puts there later.

    That is no deletion: it has no whiteout, and the fork has never known the path.
    """
    hidden = {
        path
        for path, source in differences
        if source is None
        and b".git" not in path.split(b"/")
        and not os.path.lexists(home.path + b"/upper/" + path)
        and beneath.find(path) == beneath.base + b"/" + path
    }
    # Release 0.1.0, which had no "began_ns", listed only folders.
    if not hidden or "began_ns" not in home.state or not os.path.exists(home.path + LISTING):
        return list(differences)
    baseline, listing = _bases(home), known_listing(home.path)
    unseen = {path for path in hidden if path not in listing and not _was_there(baseline, path)}
    return [difference for difference in differences if difference[0] not in unseen]


def _was_there(baseline: Baseline, path: bytes) -> bool:
    return baseline.get(path) not in (None, NOTHING)


def _bases(home: Home) -> Baseline:
    return Baseline(Stack(home.state["workspace"]), lambda path: 0, dict, home.path)
