"""Finds the remote records whose observations hold here, and fetches few that don't.

In CI a key gains a record with every commit. So a record's name has a fingerprint: a digest of
the paths of the files that it read, and one of their contents. Once one record has told us a set
of paths, the names alone rule out every record that read other contents there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from stat import S_ISREG
from typing import NamedTuple

from snapcache.records.disk import Disk
from snapcache.records.lookup import all_failures
from snapcache.records.record import FILE, Record
from snapcache.records.relocation import digest_there, with_home_moved
from snapcache.records.roots import Roots
from snapcache.records.task import Task
from snapcache.records.terms import roots_in
from snapcache.team.catalogue import Catalogue
from snapcache.team.errors import RefusedEntryError
from snapcache.team.formats import Entry
from snapcache.team.layout import EntryName
from snapcache_store.digest import digest_bytes
from snapcache_store.packing import pack

_MAX_LOADED = 20


class Candidate(NamedTuple):
    name: EntryName
    record: Record
    entry: Entry
    holds: bool


class Fingerprint(NamedTuple):
    paths: str
    contents: str


def fingerprint(record: Record) -> Fingerprint:
    files = _files_read(record)
    return Fingerprint(_short(files.keys()), _short(files.values()))


def candidates(
    catalogue: Catalogue,
    names: Sequence[EntryName],
    task: Task,
    disk: Disk,
    refusals: list[RefusedEntryError],
) -> Iterator[Candidate]:
    """Each record that had to be loaded, in the order of `names`. It adds to `refusals`."""
    contents_here: dict[str, str] = {}
    loaded = 0
    for name in names:
        if contents_here.get(name.paths, name.contents) != name.contents:
            continue
        if (loaded := loaded + 1) > _MAX_LOADED:
            return
        try:
            record, entry = catalogue.record(name)
        except RefusedEntryError as refusal:
            refusals.append(refusal)
            continue
        failures = all_failures(record, disk, task.environment, strict=task.options.strict)
        yield Candidate(name, record, entry, next(failures, None) is None)
        is_shared = sum(other.paths == name.paths for other in names) > 1
        if (
            is_shared
            and name.paths not in contents_here
            and name.paths == fingerprint(record).paths
        ):
            contents_here[name.paths] = _contents_here(record, disk, task.roots)


def _files_read(record: Record) -> dict[bytes, bytes]:
    """Own outputs are left out, since they may hold either of two contents."""
    rows = record.observations
    return dict(
        sorted((row.path, row.value) for row in rows if row.kind == FILE and not row.is_own)
    )


def _contents_here(record: Record, disk: Disk, roots: Roots) -> str:
    """As they would be with the record's roots, which the key's other records tend to share."""
    recorded, old = _files_read(record), roots_in(record)
    moved = with_home_moved(record, roots).observations
    places = {row.path: here.path for row, here in zip(record.observations, moved, strict=True)}
    disk.prefetch(map(places.__getitem__, recorded))

    def digest_of(path: bytes) -> bytes | None:
        status = disk.status(places[path])
        digest = disk.digest(places[path], status) if status and S_ISREG(status.st_mode) else None
        may_mention = digest != recorded[path] and old.left_for(roots)
        return (digest_there(places[path], disk, old, roots) if may_mention else None) or digest

    return _short(map(digest_of, recorded))


def _short(values: Iterable[bytes | None]) -> str:
    return digest_bytes(pack(list(values))).hex()[:16]
