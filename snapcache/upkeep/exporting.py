"""`export`: snapshots and records as one archive, or one snapshot as a plain tar."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from snapcache.engine.secrets.gate import Gate
from snapcache.engine.secrets.snapshots import without_verdict
from snapcache.errors import SnapcacheError
from snapcache.forks.snapshots.catalog import SNAPSHOTS, tree_in
from snapcache.places import Places
from snapcache.records.storage import record_id
from snapcache_store.archives import write_archive
from snapcache_store.blobs import Blobs
from snapcache_store.closure import closure
from snapcache_store.entries import missing
from snapcache_store.errors import DamagedDatabaseError, DamagedError
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, walk_tree

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_TAR_KINDS = {FILE: tarfile.REGTYPE, FOLDER: tarfile.DIRTYPE, LINK: tarfile.SYMTYPE}


class Exported(NamedTuple):
    snapshots: int
    records: int
    damaged_records: int = 0
    # A sentence for each record that was left out for a secret.
    withheld: Sequence[str] = ()


def export_archive(
    places: Places,
    file: BinaryIO,
    snapshots: Sequence[str],
    choose_records: Callable[[Store], Sequence[bytes]] | None,
    progress: Callable[[int], None],
    gate: Gate | None = None,
    *,
    may_leave_out: bool = False,
) -> Exported:
    """Records are chosen from the open cache, so that none is evicted before it is written.

    One that holds a secret is an error, unless it may be left out.
    """
    gate = gate or Gate(places, {})
    saved: dict[bytes, Ref] = {}
    whole: dict[bytes, Ref] = {}
    records: Sequence[bytes] = ()
    withheld = []
    with ExitStack() as stores:
        contents = []
        if snapshots:
            data = stores.enter_context(places.open_data())
            saved = {
                SNAPSHOTS + os.fsencode(name): _snapshot(data, name, gate) for name in snapshots
            }
            contents.append((data.blobs, saved))
        if choose_records:
            cache = stores.enter_context(places.open_cache())
            records = choose_records(cache)
            whole = {name: ref for name in records if (ref := _whole_ref(cache, name))}
            for name in list(whole):
                if objection := gate.against_record(cache, name):
                    withheld.append(f"record {record_id(name)} was not exported: {objection}")
                    if not may_leave_out:
                        raise SnapcacheError(withheld[-1])
                    del whole[name]
            contents.append((cache.blobs, whole))
        write_archive(lambda piece: progress(file.write(piece)), contents)
    return Exported(len(saved), len(whole), len(records) - len(whole) - len(withheld), withheld)


def export_tar(
    places: Places, file: BinaryIO, name: str, progress: Callable[[int], None], gate: Gate
) -> None:
    """Owners are left at 0, so that equal snapshots give equal bytes."""
    with places.open_data() as store:
        ref = _snapshot(store, name, gate)
        _check_whole(store.blobs, ref)
        with tarfile.open(fileobj=file, mode="w|", format=tarfile.PAX_FORMAT) as tar:
            for path, entry in walk_tree(store.blobs, ref.trees[0]):
                member = tarfile.TarInfo(os.fsdecode(path))
                member.type, member.mode = _TAR_KINDS[entry.kind], entry.mode
                member.mtime = entry.mtime_ns // 10**9
                if entry.kind == FILE:
                    member.size = entry.size
                    content = io.BufferedReader(_Pieces(store.blobs.stream(entry.digest)))
                    tar.addfile(member, content)
                    content.read()  # a blob is proven only at its end
                    progress(entry.size)
                else:
                    member.linkname = os.fsdecode(entry.content) if entry.kind == LINK else ""
                    tar.addfile(member)
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps them all


def _snapshot(store: Store, name: str, gate: Gate) -> Ref:
    tree = tree_in(store, name)
    ref = store.refs.get(SNAPSHOTS + os.fsencode(name))
    ref = Ref(trees=[tree], note=ref.note if ref else b"")
    if objection := gate.against_snapshot(store, ref):
        raise SnapcacheError(f"snapshot {name} was not exported: {objection}")
    return without_verdict(ref)


def _whole_ref(store: Store, name: bytes) -> Ref | None:
    try:
        if ref := store.refs.get(name):
            _check_whole(store.blobs, ref)
    except DamagedDatabaseError:
        raise
    except DamagedError:
        return None
    return ref


def _check_whole(blobs: Blobs, ref: Ref) -> None:
    """That every blob is there. Its bytes are checked as they are written."""
    for digest in closure(blobs, ref):
        if not blobs.has(digest):
            raise missing(digest)


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        if not (count := self._current.readinto(buffer)):
            self._current = io.BytesIO(next(self._pieces, b""))
            count = self._current.readinto(buffer)
        return count
