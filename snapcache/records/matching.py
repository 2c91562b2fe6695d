"""Decides whether a record's observations still hold."""

from __future__ import annotations

from stat import S_IFDIR, S_IFMT, S_IFREG, S_ISDIR, S_ISGID, S_ISREG

from snapcache.records import record as kinds
from snapcache.records.record import ABSENT, FILE, FOLDER, Observation
from snapcache.records.terms import terms_of
from snapcache.tracing.listings import may_search

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Container, Iterable, Iterator, Sequence
    from os import stat_result

    from snapcache.records.disk import Disk
    from snapcache.records.record import Change, Order, Record

# Stands for a broken order among the failures. The value is the path that was the older.
NEWER = -1
# And for a file that the run locked, on which someone holds a lock now.
LOCKED = -2
_PREFETCH = 512


def failures(record: Record, disk: Disk, *, strict: bool) -> Iterator[Observation]:
    """Each observation that no longer holds, lazily. `strict` allows no own outputs."""
    left = {change.path: change for change in record.changes}
    writable: set[bytes] = set()
    for observation in failing(record.observations, disk, left):
        if (
            strict
            or not observation.is_own
            or not _holds_what_was_left(observation.path, left, disk)
            or not _is_removable(observation.path, disk, writable)
        ):
            yield observation
    for order in record.orders:
        yield from _disorder(order, disk)
    for path in filter(disk.is_locked, terms_of(record).locks):
        yield Observation(path, LOCKED)


def failing(
    observations: Sequence[Observation], disk: Disk, outputs: Container[bytes] = ()
) -> Iterator[Observation]:
    for start in range(0, len(observations), _PREFETCH):
        batch = observations[start : start + _PREFETCH]
        disk.prefetch([row.path for row in batch if row.kind == FILE and row.path not in outputs])
        for observation in batch:
            if not holds(observation, disk, observation.path in outputs):
                yield observation


def holds(observation: Observation, disk: Disk, is_output: bool = False) -> bool:
    path, kind, mode, value = (
        observation.path,
        observation.kind,
        observation.mode,
        observation.value,
    )
    if kind == FILE:
        if not (is_output and value):
            return disk.has_input(path, mode, value)
        seen = disk.output(path, None)
        return seen.digest == value and (mode is None or mode == seen.mode & 0o7777)
    if kind == kinds.LINK:
        return bool(disk.link_text(path) == value)
    if kind == kinds.LISTING:
        entries, uncounted = value
        return bool(b"/".join(counted_entries(disk.listing(path), uncounted)) == entries)
    status = disk.status(path)
    if status is None:
        if kind == kinds.TRUNCATABLE:
            return value is not None and mode in (None, value)
        return kind in (ABSENT, kinds.REPLACEABLE, kinds.SOLE)
    found = status.st_mode
    if kind == FOLDER:
        if mode is not None:
            return found == S_IFDIR | mode
        return S_ISDIR(found) and not unmet_need(path, value or 0, status, disk)
    if kind == kinds.KIND:
        return S_IFMT(found) == mode and value in (None, status.st_size)
    if kind == kinds.TRUNCATABLE:
        return S_ISREG(found) and mode in (None, found & 0o7777) and disk.is_writable(path, status)
    if kind == kinds.REPLACEABLE:
        return not S_ISDIR(found)
    return kind == kinds.SOLE and status.st_nlink == 1


def unmet_need(folder: bytes, needs: int, status: stat_result, disk: Disk) -> str:
    """What keeps a folder from serving as it did; empty if nothing."""
    if not may_search(disk.absolute(folder), status.st_mode):
        return "can't be entered"
    if needs & kinds.WRITABLE and not disk.is_writable(folder, status):
        return "is not writable"
    return "has the setgid bit now" if needs & kinds.NO_SETGID and status.st_mode & S_ISGID else ""


def counted_entries(entries: list[bytes], uncounted_names: Iterable[bytes]) -> list[bytes]:
    uncounted = set(uncounted_names)
    if kinds.ONLY_FOLDERS in uncounted:
        entries = [entry for entry in entries if entry[:1] != b"f"]
    return [entry for entry in entries if entry[1:] not in uncounted] if uncounted else entries


def listing_observation(
    path: bytes, entries: list[bytes], uncounted: Collection[bytes]
) -> Observation:
    value = b"/".join(counted_entries(entries, uncounted)), tuple(sorted(uncounted))
    return Observation(path, kinds.LISTING, None, value)


def _holds_what_was_left(path: bytes, left: dict[bytes, Change], disk: Disk) -> bool:
    if path not in left:
        return False
    _, action, mode, content, size = left[path]
    if action == kinds.MAKE_LINK:
        return disk.link_text(path) == content
    if action not in (kinds.DELETE, kinds.MAKE_FOLDER, kinds.HARD_LINK):
        seen = disk.output(path, size)
        return seen.mode == S_IFREG | mode and seen.digest == content
    status = disk.status(path)
    if status is None or action == kinds.DELETE:
        return status is None and action == kinds.DELETE
    if action == kinds.MAKE_FOLDER:
        # What is missing from it would be written either way; anything more might be removed.
        if status.st_mode != S_IFDIR | mode:
            return False
        entries = disk.listing(path)
        if entries and not disk.is_writable(path, status):
            return False
        return all(_holds_what_was_left(path + b"/" + entry[1:], left, disk) for entry in entries)
    twin = disk.status(content)
    return twin is not None and (twin.st_dev, twin.st_ino) == (status.st_dev, status.st_ino)


def _is_removable(path: bytes, disk: Disk, writable: set[bytes]) -> bool:
    """If not, a remover would fail on its own output. `writable` remembers the folders."""
    folder = path.rpartition(b"/")[0]
    if folder not in writable and disk.is_writable(folder):
        writable.add(folder)
    return folder in writable or disk.status(path) is None


def _disorder(order: Order, disk: Disk) -> Iterator[Observation]:
    newest_time, newest = 0, None
    for group in order:
        times = [
            (status.st_mtime_ns, path) for path in group.paths if (status := disk.status(path))
        ]
        if not times:
            continue
        (first_time, first), (last_time, last) = min(times), max(times)
        if newest is not None and first_time <= newest_time:
            yield Observation(newest, NEWER, value=first)
        elif group.are_equal and first_time != last_time:
            yield Observation(last, NEWER, value=first)
        newest_time, newest = last_time, last
