"""Reads a record's observations as they would be in another checkout, with another home folder.

This is worked out when that checkout asks, so that a miss need not search every input for a root.
"""

from __future__ import annotations

from stat import S_IFREG, S_ISREG

from snapcache.paths import is_within
from snapcache.records import record as kinds
from snapcache.records.matching import failing, failures
from snapcache.records.record import Group, Observation
from snapcache.records.roots import Roots, roots_of
from snapcache.records.terms import roots_in, terms_of
from snapcache_store.digest import digest_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from snapcache.records.disk import Disk
    from snapcache.records.record import Record

_LONGEST_TEXT = 16 << 20


def failures_elsewhere(
    record: Record, disk: Disk, environment: Mapping[bytes, bytes], *, strict: bool
) -> Iterator[Observation]:
    old, new = roots_in(record), roots_of(disk.workspace, environment)
    is_exact = terms_of(record).is_exact
    for row in failures(with_home_moved(record, new), disk, strict=strict):
        is_above_home = row.kind == kinds.FOLDER and _leads_to_home(row.path, old)
        if not is_above_home and (is_exact or not _differs_by_roots(row, disk, old, new)):
            yield row
    if old.workspace != new.workspace:
        above = [row for _, row in _observations_above(record, new, environment)]
        for row in failing(above, disk):
            if is_exact or not _differs_by_roots(row, disk, old, new):
                yield row


def with_home_moved(record: Record, new: Roots) -> Record:
    """It has the same rows, in the same order."""
    old = roots_in(record).home
    if not old or not new.home or old == new.home:
        return record

    def moved(path: bytes) -> bytes:
        return new.home + path[len(old) :] if is_within(path, old) else path

    other = record.copy()
    other.observations = [
        Observation._make((moved(row[0]), *row[1:])) for row in record.observations
    ]
    other.orders = [
        [Group(group.are_equal, list(map(moved, group.paths))) for group in order]
        for order in record.orders
    ]
    return other


def as_seen_here(record: Record, disk: Disk, new: Roots) -> Record:
    """Of a record whose observations hold: with the paths and the digests of this checkout."""
    here = with_home_moved(record, new).copy()
    here.observations = [
        row._replace(value=disk.digest(row.path, status))
        if row.kind == kinds.FILE and (status := disk.status(row.path)) and S_ISREG(status.st_mode)
        else row
        for row in here.observations
    ]
    return here


def counterparts_above(
    record: Record, new: Roots, environment: Mapping[bytes, bytes]
) -> list[tuple[bytes, Observation]]:
    """What was checked above this workspace, each after its original in `as_seen_here`."""
    if record.workspace == new.workspace:
        return []
    pairs = zip(record.observations, with_home_moved(record, new).observations, strict=True)
    paths = {old.path: moved.path for old, moved in pairs}
    return [(paths[path], row) for path, row in _observations_above(record, new, environment)]


def digest_there(path: bytes, disk: Disk, old: Roots, new: Roots) -> bytes | None:
    """What a text file's digest would be with the old roots. None if that changes nothing."""
    status = disk.status(path)
    if status is None or not S_ISREG(status.st_mode) or status.st_size > _LONGEST_TEXT:
        return None
    try:
        text = b"".join(disk.pieces(path))
    except OSError:
        return None
    there = text if b"\0" in text else new.moved(text, old)
    return digest_bytes(there) if there != text else None


def _differs_by_roots(row: Observation, disk: Disk, old: Roots, new: Roots) -> bool:
    if row.kind == kinds.LINK:
        return bool(new.moved(disk.link_text(row.path) or b"", old) == row.value)
    status = disk.status(row.path)
    if row.kind != kinds.FILE or status is None:
        return False
    has_mode = row.mode is None or status.st_mode == S_IFREG | row.mode
    return has_mode and bool(digest_there(row.path, disk, old, new) == row.value)


def _leads_to_home(path: bytes, roots: Roots) -> bool:
    return path[:1] == b"/" and path != roots.home and is_within(roots.home, path)


def placed_by_workspace(record: Record) -> Iterator[Observation]:
    """All but what lies in, or on the way to, a home folder that does not hold the workspace."""
    old, climbed = roots_in(record), set(record.climbed)
    is_apart = old.home and not is_within(old.workspace, old.home)
    for row in record.observations:
        is_homes = is_within(row.path, old.home) or _leads_to_home(row.path, old)
        if not is_apart or not is_homes or row.path in climbed:
            yield row


def _observations_above(
    record: Record, roots: Roots, environment: Mapping[bytes, bytes]
) -> list[tuple[bytes, Observation]]:
    """What the run looked for above its workspace: the path, and the row as it would be here.

    A trace shows which path was used, but not how it was arrived at. So a path under one of the
    workspace's parents counts as relative to it, unless it is plainly absolute.
    """
    recorded = roots_in(record)
    old, new = parents(record.workspace), parents(roots.workspace)
    levels = {folder: level for level, folder in reversed(list(enumerate(old)))}
    sought: dict[bytes, set[int]] = {}
    placed = []
    for observation in placed_by_workspace(record):
        folder, rest = split_at_parent(observation.path, levels, record.workspace)
        sought.setdefault(rest.partition(b"/")[0], set()).add(levels[folder])
        if levels[folder]:
            placed.append((folder, rest, observation))

    named = b"\0".join(
        (*(roots.moved(text, recorded) for text in environment.values()), *record.argv)
    )
    home = recorded.home or environment.get(b"HOME")
    climbed = set(record.climbed)
    moved: list[tuple[bytes, Observation]] = []
    for folder, rest, observation in placed:
        level, name = levels[folder], rest.partition(b"/")[0]
        is_searched = sought[name] >= set(range(1 if level > 1 else 0, level + 1))
        is_absolute = folder in (b"", home) or folder + b"/" + name in named
        if name and is_absolute and not is_searched and observation.path not in climbed:
            continue
        places = {new[min(level, len(new) - 1)]}
        if is_searched and level == len(old) - 1:
            places.update(new[level:])  # the search went on to the root
        # One in the old home folder has been looked for in the new one instead.
        is_moved = recorded.home in recorded.left_for(roots) and is_within(folder, recorded.home)
        _, kind, mode, value, is_own = observation
        for place in places if is_moved else places - {folder}:
            path = (place + b"/" + rest).rstrip(b"/") or b"/"
            moved.append((observation.path, Observation(path, kind, mode, value, is_own)))
    return moved


def parents(workspace: bytes) -> list[bytes]:
    """The workspace, then each folder above it. The root is empty."""
    names = workspace.rstrip(b"/").split(b"/")
    return [b"/".join(names[:count]) for count in range(len(names), 0, -1)]


def split_at_parent(
    path: bytes, levels: Mapping[bytes, int], workspace: bytes
) -> tuple[bytes, bytes]:
    if path[:1] != b"/":
        return workspace.rstrip(b"/"), path
    folder = path.rstrip(b"/")
    while folder not in levels:
        folder = folder.rpartition(b"/")[0]
    return folder, path[len(folder) + 1 :]
