"""Keeps uv's builds of the project itself out of its cache.

uv takes such a build for current while pyproject.toml has its time, whatever became of the sources.
And a build that ran in a setup has written its generated files there, not in the workspace.
"""

from __future__ import annotations

from contextlib import suppress
from stat import S_ISLNK

from snapcache.capture.tools.profiles.uv import local_build_of
from snapcache.tracing.trace import Touch, Trace
from snapcache_store.files import remove_tree


def withdraw_local_builds(trace: Trace) -> bool:
    """Removes those that the run made or used, as `uv cache clean NAME` would.

    Returns whether it used an earlier one. Then it has not read the sources.
    """
    touches = [touch for path, touch in trace.touches.items() if b"/sdists-v" in path]
    for entry in {local_build_of(touch.path) for touch in touches} - {b""}:
        with suppress(OSError):
            remove_tree(entry)
    return any(_is_build(touch) and local_build_of(touch.path) for touch in touches)


def _is_build(touch: Touch) -> bool:
    """One that was there before: a wheel, the link to its unpacked files, or its metadata."""
    is_file = touch.mode and touch.path.endswith((b".whl", b"/metadata.msgpack"))
    return bool(is_file) or S_ISLNK(touch.mode)
