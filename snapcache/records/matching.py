"""Decides whether a record's observations still hold."""

from __future__ import annotations

from stat import S_IFDIR, S_IFMT, S_IFREG, S_ISDIR, S_ISREG

from snapcache.records import record as kinds
from snapcache.records.record import ABSENT, FILE, FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator, Sequence

    from snapcache.records.disk import Disk
    from snapcache.records.record import Change, Observation, Order, Record

# Stands for a broken order among the failures. The value is the path that was the older.
NEWER = -1
_PREFETCH = 512


def failures(record: Record, disk: Disk, *, strict: bool) -> Iterator[Observation]:
    """Each observation that no longer holds, lazily. `strict` allows no own outputs."""
    left = {change[0]: change for change in record.changes}
    for observation in failing(record.observations, disk, left):
        if strict or not observation[4] or not _holds_what_was_left(observation[0], left, disk):
            yield observation
    for order in record.orders:
        yield from _disorder(order, disk)


def failing(
    observations: Sequence[Observation], disk: Disk, outputs: Container[bytes] = ()
) -> Iterator[Observation]:
    for start in range(0, len(observations), _PREFETCH):
        batch = observations[start : start + _PREFETCH]
        disk.prefetch([row[0] for row in batch if row[1] == FILE and row[0] not in outputs])
        for observation in batch:
            if not holds(observation, disk, observation[0] in outputs):
                yield observation


def holds(observation: Observation, disk: Disk, is_output: bool = False) -> bool:
    path, kind, mode, value, _ = observation
    if kind == FILE:
        if not (is_output and value):
            return disk.has_input(path, mode, value)
        seen = disk.output(path, None)
        return seen[1] == value and (mode is None or mode == seen[0] & 0o7777)
    if kind == kinds.LINK:
        return bool(disk.link_text(path) == value)
    if kind == kinds.LISTING:
        return bool(b"/".join(counted_entries(disk.listing(path), value[1])) == value[0])
    status = disk.status(path)
    if status is None:
        if kind == kinds.TRUNCATABLE:
            return value is not None and mode in (None, value)
        return kind in (ABSENT, kinds.REPLACEABLE, kinds.SOLE)
    found = status.st_mode
    if kind == FOLDER:
        return S_ISDIR(found) if mode is None else found == S_IFDIR | mode
    if kind == kinds.KIND:
        return S_IFMT(found) == mode
    if kind == kinds.TRUNCATABLE:
        return S_ISREG(found) and mode in (None, found & 0o7777) and disk.is_writable(path, status)
    if kind == kinds.REPLACEABLE:
        return not S_ISDIR(found)
    return kind == kinds.SOLE and status.st_nlink == 1


def counted_entries(entries: list[bytes], uncounted_names: Iterable[bytes]) -> list[bytes]:
    uncounted = set(uncounted_names)
    if kinds.ONLY_FOLDERS in uncounted:
        entries = [entry for entry in entries if entry[:1] != b"f"]
    return [entry for entry in entries if entry[1:] not in uncounted] if uncounted else entries


def _holds_what_was_left(path: bytes, left: dict[bytes, Change], disk: Disk) -> bool:
    if path not in left:
        return False
    _, action, mode, content, size = left[path]
    if action == kinds.MAKE_LINK:
        return disk.link_text(path) == content
    if action not in (kinds.DELETE, kinds.MAKE_FOLDER, kinds.HARD_LINK):
        return disk.output(path, size)[:2] == (S_IFREG | mode, content)
    status = disk.status(path)
    if status is None or action == kinds.DELETE:
        return status is None and action == kinds.DELETE
    if action == kinds.MAKE_FOLDER:
        # What is missing from it would be written either way; anything more might be removed.
        return status.st_mode == S_IFDIR | mode and all(
            _holds_what_was_left(path + b"/" + entry[1:], left, disk)
            for entry in disk.listing(path)
        )
    twin = disk.status(content)
    return twin is not None and (twin.st_dev, twin.st_ino) == (status.st_dev, status.st_ino)


def _disorder(order: Order, disk: Disk) -> Iterator[Observation]:
    newest: tuple[int, bytes] | None = None
    for are_equal, paths in order:
        times = [(status.st_mtime_ns, path) for path in paths if (status := disk.status(path))]
        if not times:
            continue
        first, last = min(times), max(times)
        if newest is not None and first[0] <= newest[0]:
            yield newest[1], NEWER, None, first[1], False
        elif are_equal and first[0] != last[0]:
            yield last[1], NEWER, None, first[1], False
        newest = last
