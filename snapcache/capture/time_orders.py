"""Keeps the order of timestamps, where a program's result may depend on it."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from itertools import groupby
from stat import S_ISDIR, S_ISREG

from snapcache.capture.survey import Survey
from snapcache.capture.tools.catalog import BUILT_IN
from snapcache.capture.tools.programs import compares_times
from snapcache.paths import is_within
from snapcache.records.record import Group
from snapcache.records.task import Task
from snapcache.tracing.trace import BUILDER, COMPARER, EXECUTED, OPENED, Touch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.record import Order

_LONGEST_SCRIPT = 4 << 20


def orders_of(survey: Survey, task: Task) -> list[Order]:
    orders: dict[Order, None] = {}
    scripts: dict[bytes, bool] = {}
    for roles, inspected, opened in survey.trace.comparisons:
        touches = [
            touch
            for path in inspected
            if (touch := survey.touches.get(path)) and _has_telling_time(touch, survey)
        ]
        # A source that went into a build is judged by its content, so that fresh checkouts hit.
        # With nothing built, only the builder's own files can be.
        read = opened if not survey.left else {t.path for t in touches if t.flags & OPENED}
        if roles & BUILDER:
            read = read - _possible_targets(
                [t.path for t in touches if t.path in read], opened, survey, task
            )
        pivots = {
            survey.name(touch.path)
            for touch in touches
            if is_within(touch.path, survey.workspace)
            and (not roles & BUILDER or touch.path in survey.left or touch.path not in read)
        }
        if not pivots or len(touches) < 2:
            continue
        if roles & (COMPARER | BUILDER) or _runs_comparing_script(opened, survey, scripts):
            times = {survey.name(touch.path): touch.stamp.mtime_ns for touch in touches}
            orders[order_around(pivots, times)] = None
    return list(orders)


def order_around(pivots: Container[bytes], times: Mapping[bytes, int]) -> Order:
    """The weakest order that fixes each pivot against every other path."""
    groups: list[Group] = []
    unpinned: list[bytes] = []
    for _, tied in groupby(sorted(times, key=lambda path: (times[path], path)), times.__getitem__):
        paths = list(tied)
        if not any(path in pivots for path in paths):
            unpinned += paths
            continue
        groups += Group(False, tuple(unpinned)), Group(True, tuple(paths))
        unpinned = []
    groups.append(Group(False, tuple(unpinned)))
    return tuple(group for group in groups if group.paths)


def _possible_targets(
    paths: Sequence[bytes], opened: Collection[bytes], survey: Survey, task: Task
) -> set[bytes]:
    """Those that the builder would make again if they were too old: binaries, and its rules'."""
    paths = [
        path for path in paths if is_within(path, survey.workspace) and path not in survey.left
    ]
    targets = {path for path in paths if b"\0" in _head_of(path, survey)}
    rules = b"\n".join(
        b"".join(survey.pieces(path))
        for path in sorted(opened if paths else ())
        if b"\0" not in _head_of(path, survey)
    )
    given = [*task.argv, *(b"=".join(variable) for variable in task.environment.items())]
    definitions = b"\n\t".join([b"", *(word.replace(b"\n", b" ") for word in given)])
    finders = (profile.find_targets for profile in BUILT_IN)
    return targets.union(*(find(rules + definitions, paths) for find in finders if find and rules))


def _head_of(path: bytes, survey: Survey) -> bytes:
    return next(survey.pieces(path, 4096), b"")


def _has_telling_time(touch: Touch, survey: Survey) -> bool:
    """A folder's time tells only if nobody listed it, as when it is a prerequisite of make's."""
    if not S_ISDIR(touch.mode):
        return S_ISREG(touch.mode)
    is_below = touch.path != survey.workspace and is_within(touch.path, survey.workspace)
    return is_below and touch.listing is None


def _runs_comparing_script(
    opened: Collection[bytes], survey: Survey, known: dict[bytes, bool]
) -> bool:
    for path in opened:
        touch = survey.trace.touches[path]
        if path not in known and (touch.mode or touch.flags & EXECUTED or path in survey.left):
            try:
                with open(survey.source(path), "rb") as script:
                    head = script.read(4096)
                    known[path] = b"\0" not in head and compares_times(
                        head + script.read(_LONGEST_SCRIPT)
                    )
            except OSError as error:
                known[path] = isinstance(error, FileNotFoundError)
        if known.get(path):
            return True
    return False
