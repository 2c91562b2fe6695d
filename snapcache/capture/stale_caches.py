"""Finds a tool's cache entry that may be stale. It is wrong once; our record would be for ever."""

from __future__ import annotations

import os
from collections.abc import Sequence
from stat import S_ISREG

from snapcache.capture.survey import Survey
from snapcache.capture.tools.catalog import gathered
from snapcache.capture.tools.profile import TimedCache
from snapcache.reasons import Reason, UncacheableError
from snapcache.tracing.trace import BYTES_USED, INSPECTED, OPENED, WRITTEN, Touch

# An installer replaces these along with their entries. Its hard links move their ctimes.
_INSTALLED = (
    b"/site-packages/",
    b"/dist-packages/",
    b"/node_modules/",
    b"/lib/python",
    b"/lib/pypy",
)


def check_caches(survey: Survey, workspace: bytes) -> None:
    """`workspace` is the real one: a copy's files have new ctimes. Raises UncacheableError."""
    used = [t for t in survey.trace.touches.values() if t.flags & BYTES_USED and S_ISREG(t.mode)]
    paths = b"\0".join([*(touch.path for touch in used), b""])
    for cache in gathered("timed_caches"):
        if cache.marker not in paths:
            continue
        entries = [
            touch
            for touch in used
            if cache.marker in touch.path + b"\0" and not survey.policy.ignores_for_all(touch.path)
        ]
        if cache.is_unchecked:
            for entry in entries:
                if cache.is_unchecked(survey.source(entry.path)):
                    raise _stale(f"it took a result from {_shown(entry, survey)}", cache.remedy)
        elif entries:
            _check_sources(cache, entries, survey, workspace)


def _check_sources(
    cache: TimedCache, entries: Sequence[Touch], survey: Survey, workspace: bytes
) -> None:
    by_stem: dict[bytes, list[Touch]] = {}
    for entry in entries:
        by_stem.setdefault(_stem(entry.path), []).append(entry)
    newest = max(entries, key=_time_of)
    for path, source in survey.touches.items():
        if not path.endswith(cache.sources) or not S_ISREG(source.mode):
            continue
        if source.flags & (INSPECTED | WRITTEN) != INSPECTED or any(n in path for n in _INSTALLED):
            continue
        namesakes, (_, size, mtime_ns, ctime_ns, _) = by_stem.get(_stem(path), []), source.stamp
        if workspace != survey.workspace:
            ctime_ns = _ctime_of(os.path.join(workspace, survey.name(path))) or ctime_ns
        if cache.fits:
            suspects = (
                entry
                for entry in namesakes
                if _time_of(entry) < ctime_ns
                and not entry.flags & WRITTEN
                and cache.fits(next(survey.pieces(entry.path), b""), mtime_ns, size)
            )
        else:
            # It changed after the entry was written, and its time does not say so.
            last, seen_ns = (
                max(namesakes, key=_time_of, default=newest),
                mtime_ns - mtime_ns % cache.tick_ns,
            )
            is_hidden = not source.flags & OPENED and seen_ns <= _time_of(last) < ctime_ns
            suspects = (entry for entry in [last] if is_hidden)
        for entry in suspects:
            from shlex import quote

            name = _shown(source, survey)
            raise _stale(
                f"{name} changed after {_shown(entry, survey)}, but kept its time",
                f"touch {quote(name)}",
            )


def _time_of(entry: Touch) -> int:
    return entry.stamp.mtime_ns


def _ctime_of(path: bytes) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def _stem(path: bytes) -> bytes:
    return os.path.basename(path).partition(b".")[0]


def _shown(touch: Touch, survey: Survey) -> str:
    return os.fsdecode(survey.name(touch.path))


def _stale(what: str, remedy: str) -> UncacheableError:
    return UncacheableError(Reason.STALE_CACHE, f"{what}\0{remedy}")
