"""Decides what a surveyed trace observed. It reads nothing from the disk."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator
from stat import S_IFMT, S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.capture.survey import GONE, Survey
from snapcache.capture.tools.catalog import BUILT_IN
from snapcache.named_tuple import NamedTuple
from snapcache.paths import is_within
from snapcache.records import record as kinds
from snapcache.records.matching import listing_observation
from snapcache.records.record import Observation, Record
from snapcache.tracing import trace
from snapcache.tracing.trace import (
    CLEARED,
    INSPECTED,
    LISTED_BY_WRITER,
    SEEN,
    STRICT,
    TRUNCATED,
    UNLINKED,
    UNLISTED,
    WRITTEN,
    Touch,
)
from snapcache_store.digest import UNREADABLE


class Fact(NamedTuple):
    """An observation without its path and its leniency."""

    kind: int
    mode: int | None = None
    value: object = None


_ABSENT = Fact(kinds.ABSENT)


def observations_of(survey: Survey) -> list[Observation]:
    """The workspace's inputs come first: they are the likeliest to change, and the best to name."""
    spoiled = _spoiled_folders(survey)
    uncounted = _uncounted_names(survey)
    inputs: list[Observation] = []
    outputs: list[Observation] = []
    outside: list[Observation] = []
    # Where there was no folder, all below was absent too.
    no_folders: set[bytes] = set()
    for path, touch in survey.touches.items():
        if not S_ISDIR(touch.mode):
            no_folders.add(path)
        if path.rpartition(b"/")[0] in no_folders:
            no_folders.add(path)
            continue
        name = survey.name(path)
        is_outside = name[:1] == b"/"
        found = outside if is_outside else outputs if path in survey.left else inputs
        if not (is_outside and is_within(survey.workspace, path)):
            is_own = _is_own(touch, survey) and path not in spoiled
            found.extend(Observation._make((name, *fact, is_own)) for fact in _facts(touch, survey))
        if touch.listing is not None and S_ISDIR(touch.mode):
            found.extend(_listing(touch, survey, uncounted.get(path, set())))
    return inputs + outputs + outside


def with_any_old_outputs(record: Record, more: Container[bytes]) -> list[Observation]:
    """For a compiler, whose output may hold what any other run left, and not just this one.

    It must be a plain file of the same mode with no other name: some replace it, some rewrite it.
    That holds for its own outputs, and for `more`.
    """
    modes = {change.path: change.mode for change in record.changes if change.action in kinds.WRITES}
    rows = []
    for row in record.observations:
        is_own = row.is_own or row.path in more
        if is_own and row.path in modes and row.kind in (kinds.ABSENT, kinds.FILE):
            mode = modes[row.path]
            if row.mode in (None, mode):
                rows.append(Observation(row.path, kinds.TRUNCATABLE, mode, mode))
                rows.append(Observation(row.path, kinds.SOLE))
                continue
        rows.append(row)
    return rows


def climbed_paths(survey: Survey) -> list[bytes]:
    return [
        path
        for path, touch in survey.touches.items()
        if touch.flags & trace.CLIMBED and not is_within(path, survey.workspace)
    ]


def _facts(touch: Touch, survey: Survey) -> Iterator[Fact]:
    flags, mode = touch.flags, touch.mode
    if _is_blind_write(touch, survey) and not flags & LISTED_BY_WRITER:
        yield _blind_fact(touch)
    elif not mode:
        yield _ABSENT
    elif S_ISLNK(mode):
        yield Fact(kinds.LINK, None, touch.content)
    elif S_ISDIR(mode) and flags & (INSPECTED | WRITTEN):
        yield Fact(kinds.FOLDER, S_IMODE(mode), None)
    elif S_ISDIR(mode):
        yield Fact(kinds.FOLDER, None, survey.folder_needs.get(touch.path))
    elif S_ISREG(mode) and flags & INSPECTED:
        if touch.content == UNREADABLE:
            yield Fact(kinds.KIND, S_IFMT(mode), touch.stamp.size)
        yield Fact(kinds.FILE, S_IMODE(mode), touch.content)
    elif flags & TRUNCATED:
        yield Fact(kinds.TRUNCATABLE, S_IMODE(mode), None)
    else:
        yield Fact(kinds.KIND, S_IFMT(mode), None)
    # No change stands for a mode that was put back, but a twin would have shown it meanwhile.
    is_undone = flags & trace.MODE_SET and touch.stamp.links == 1 and touch.path not in survey.left
    if S_ISREG(mode) and flags & trace.ALTERED and (flags & UNLINKED or is_undone):
        yield Fact(kinds.SOLE, None, None)


def _is_blind_write(touch: Touch, survey: Survey) -> bool:
    """Written without a look, in a way that ends the same whatever file was there."""
    left = survey.left.get(touch.path, GONE).mode
    if touch.flags & (SEEN | CLEARED) or not left or S_ISDIR(left):
        return False
    if touch.flags & TRUNCATED:
        return not touch.flags & UNLINKED
    return bool(touch.flags & trace.RENAMED_OVER)


def _blind_fact(touch: Touch) -> Fact:
    if not touch.flags & TRUNCATED:
        return Fact(kinds.REPLACEABLE, None, None)
    creation_mode = touch.creation_mode if touch.flags & trace.MAY_CREATE else None
    if not touch.flags & (trace.MODE_USED | trace.MODE_SET):
        return Fact(kinds.TRUNCATABLE, None, creation_mode)
    return Fact(
        kinds.TRUNCATABLE, S_IMODE(touch.mode) if touch.mode else creation_mode, creation_mode
    )


def _is_own(touch: Touch, survey: Survey) -> bool:
    """Whether the path may also hold what the run left."""
    if touch.flags & STRICT or touch.path not in survey.left:
        return False
    if touch.flags & CLEARED:
        return True
    left = survey.left[touch.path].mode
    # An overwriter fails on a read-only file, where a remover would not.
    return bool(touch.flags & (SEEN | LISTED_BY_WRITER)) and (not left or bool(left & 0o200))


def _spoiled_folders(survey: Survey) -> set[bytes]:
    """Folders that the run made, and where it would act otherwise if it found its own files."""
    spoiled: set[bytes] = set()
    for path, (left, _) in survey.left.items():
        touch = survey.touches[path]
        if _is_blind_write(touch, survey):
            required = _blind_fact(touch).mode
            is_harmless = required in (None, S_IMODE(left)) and bool(left & 0o200)
        else:
            is_harmless = _is_own(touch, survey)
        if left and not (is_harmless and touch.flags & (UNLISTED | LISTED_BY_WRITER | CLEARED)):
            while (path := path.rpartition(b"/")[0]) and path not in spoiled:
                spoiled.add(path)
    return spoiled


def _uncounted_names(survey: Survey) -> dict[bytes, set[bytes]]:
    """By folder: names that have observations of their own, and don't count in its listing."""
    names: dict[bytes, set[bytes]] = {}
    excused = [
        path
        for path, touch in survey.touches.items()
        if touch.flags & (UNLISTED | LISTED_BY_WRITER)
    ]
    for path in (*excused, *survey.left_out):
        folder, _, name = path.rpartition(b"/")
        parent = survey.touches.get(folder or b"/")
        if parent is not None and parent.listing is not None:
            names.setdefault(parent.path, set()).add(name)
    return names


def _listing(touch: Touch, survey: Survey, uncounted: set[bytes]) -> Iterator[Observation]:
    assert touch.listing is not None
    roles, entries = touch.listing
    if survey.lists_only_for_settings(touch) and not _has_other_inputs(touch, survey):
        yield from _absences(touch, survey, _names_sought("lists_parents"))
        return
    if not touch.flags & UNLINKED:
        uncounted = uncounted | survey.policy.uncounted_names(touch.path, roles, entries)
        if not roles & trace.READS_FILE_NAMES:
            yield from _absences(touch, survey, _names_sought("finds_packages"))
            # .git is a folder in a clone and a file in a worktree, and no package in either.
            uncounted = uncounted | {kinds.ONLY_FOLDERS, b".git"}
    yield listing_observation(survey.name(touch.path), entries, uncounted)


def _names_sought(field: str) -> set[bytes]:
    listers = (profile for profile in BUILT_IN if getattr(profile, field))
    return {os.fsencode(name) for profile in listers for name in profile.names_sought}


def _absences(folder: Touch, survey: Survey, sought: set[bytes]) -> Iterator[Observation]:
    """A name that was there and is gone shows too, if it was looked at."""
    assert folder.listing is not None
    for name in sorted(sought - {entry[1:] for entry in folder.listing.entries}):
        if (path := os.path.join(folder.path, name)) not in survey.touches:
            yield Observation(survey.name(path), kinds.ABSENT)


def _has_other_inputs(folder: Touch, survey: Survey) -> bool:
    """Whether a parent lister also took a file from this folder, and so chose among its names."""
    assert folder.listing is not None
    sought = _names_sought("lists_parents")
    for entry in folder.listing.entries:
        child = survey.touches.get(os.path.join(folder.path, entry[1:]))
        is_read = child is not None and child.flags & trace.OPENED and entry[:1] == b"f"
        if is_read and entry[1:] not in sought:
            return True
    return False
