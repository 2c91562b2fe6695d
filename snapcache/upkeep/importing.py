"""`import`: an archive is untrusted, and all of it is checked before any of it is stored."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from snapcache.engine.secrets.snapshots import without_verdict
from snapcache.engine.secrets.verdict import findings_in, note_for
from snapcache.errors import SnapcacheError, UsageError
from snapcache.forks.names import checked_name
from snapcache.forks.snapshots.catalog import SNAPSHOTS
from snapcache.places import Places
from snapcache.records.key import RECORDS
from snapcache.records.record import WRITES
from snapcache.records.storage import record_digest, ref_for
from snapcache.records.validation import checked_record
from snapcache_store.archives import read_archive
from snapcache_store.closure import closure
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.folders import Progress
from snapcache_store.packs import PackFile, store_items
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import measure_tree

# Content past both of these is taken for a decompression bomb.
BOMB_SIZE = 16 << 30
BOMB_RATIO = 1000
_LONGEST_NOTE = 64 << 10


class Checked(NamedTuple):
    pack: PackFile
    snapshots: dict[bytes, Ref]
    records: dict[bytes, Ref]


def check_archive(file: BinaryIO, progress: Progress) -> Checked:
    """Raises DamagedError or NewerFormatError. What is cheap to refuse is refused first."""
    most = max(BOMB_SIZE, BOMB_RATIO * file.seek(0, os.SEEK_END))
    refs, pack = read_archive(file)
    checked, created = Checked(pack, {}, {}), {}
    for name, ref in refs.items():
        if name.startswith(RECORDS):
            record = checked_record(name, pack.get(record_digest(name)))
            findings = findings_in(ref.note)
            verdict = b"" if findings is None else note_for(findings)
            ref = checked.records[name] = ref_for(name, record, verdict)
            created[name] = record.created
            size = sum(change.size for change in record.changes if change.action in WRITES)
        else:
            _check_snapshot(name, ref)
            checked.snapshots[name], size = without_verdict(ref), 0
        _check_expansion(size + sum(measure_tree(pack, tree).size for tree in ref.trees), most)
    digests = list(_closures(pack, checked.snapshots | checked.records))
    sizes = [pack.describe(digest)[0] for digest in digests]
    # A chunked blob counts twice: as itself, and as its chunks.
    _check_expansion(sum(sizes) // 2, most)
    for digest, size in zip(digests, sizes, strict=True):
        pack.check(digest)
        progress(size)
    # They count as used in the order in which they are stored, and the oldest are to go first.
    oldest_first = sorted(created, key=created.__getitem__)
    return checked._replace(records={name: checked.records[name] for name in oldest_first})


def import_archive(places: Places, archive: Checked, progress: Progress, *, force: bool) -> None:
    """`force` replaces snapshots of the same name."""
    if archive.snapshots:
        with places.open_data() as store:
            if not force:
                _refuse_clashes(store, archive.snapshots)
            _store(store, archive.pack, _with_own_verdicts(store, archive.snapshots), progress)
    if archive.records:
        with places.open_cache() as store:
            _store(store, archive.pack, _with_own_verdicts(store, archive.records), progress)


def _with_own_verdicts(store: Store, refs: Mapping[bytes, Ref]) -> dict[bytes, Ref]:
    """Of what is here already, we know more than the archive does."""
    kept = dict(refs)
    for name, ref in refs.items():
        with suppress(DamagedError):
            ours = store.refs.get(name)
            if ours and ours.trees == ref.trees and findings_in(ours.note) is not None:
                kept[name] = Ref(ref.blobs, ref.trees, ours.note)
    return kept


def _check_snapshot(name: bytes, ref: Ref) -> None:
    if not name.startswith(SNAPSHOTS):
        raise DamagedError(f"it holds {os.fsdecode(name[:80])}, which is no snapshot or record")
    try:
        checked_name(os.fsdecode(name.removeprefix(SNAPSHOTS)), "snapshot")
    except UsageError:
        raise DamagedError(f"it holds the unsafe name {os.fsdecode(name[:80])}") from None
    if ref.blobs or len(ref.trees) != 1 or len(ref.note) > _LONGEST_NOTE:
        raise DamagedError("a snapshot is malformed")


def _check_expansion(size: int, most: int) -> None:
    if size > most:
        raise DamagedError(
            f"it would expand to {size >> 30:,} GiB, over {BOMB_RATIO:,} times its size, "
            "like a decompression bomb"
        )


def _closures(pack: PackFile, refs: Mapping[bytes, Ref]) -> Iterator[Digest]:
    blobs = dict.fromkeys(digest for ref in refs.values() for digest in ref.blobs)
    trees = dict.fromkeys(tree for ref in refs.values() for tree in ref.trees)
    return closure(pack, Ref(blobs, trees))


def _refuse_clashes(store: Store, snapshots: Mapping[bytes, Ref]) -> None:
    for name, ref in snapshots.items():
        try:
            present = store.refs.get(name)
        except DamagedError:
            present = Ref()
        if present and present.trees != ref.trees:
            raise SnapcacheError(
                f"there is another snapshot named {os.fsdecode(name.removeprefix(SNAPSHOTS))}, so "
                "nothing was imported; pass --force to replace it"
            )


def _store(store: Store, pack: PackFile, refs: Mapping[bytes, Ref], progress: Progress) -> None:
    def items() -> Iterator[tuple[Digest, bytes]]:
        for digest in _closures(pack, refs):
            yield digest, (entry := pack.entry(digest))
            progress(len(entry))

    store_items(store.blobs, items())
    store.refs.set_all(refs)
