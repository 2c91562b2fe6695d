"""The refs of a durable store: each has a receipt, and can be removed on a full disk."""

from __future__ import annotations

import os

from snapcache_store import receipts
from snapcache_store.digest import DIGEST_SIZE, digest_bytes
from snapcache_store.errors import DamagedDatabaseError, DamagedError, FullDiskError
from snapcache_store.files import open_own, remove_tree, sync_folder, write_atomically
from snapcache_store.receipts import Receipts
from snapcache_store.refs import TABLE, USE_TABLE, Ref, Refs, checked_ref, rows_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

RESERVE = b"reserve"
# Enough for a few small commits, with which gc frees more on a full disk.
_RESERVE_BYTES = 256 << 10
# An empty file needs no block, as even a commit that only deletes does.
_TOMBSTONE = b"removed-"


class DurableRefs(Refs):
    def check_receipts(self) -> None:
        """Raises DamagedDatabaseError if the database has lost a ref that was reported saved."""
        database, kept = self._database, Receipts(self._database.folder)
        was_altered, database.was_altered = database.was_altered, False
        if not (kept.checksums() if was_altered else self._unknown(kept)):
            return
        # Now with no writer at work.
        with kept:
            unknown, entries = self._unknown(kept), kept.entries()
            lost = [name for name, entry in entries.items() if entry[:DIGEST_SIZE] in unknown]
            if was_altered and not unknown:
                lost = [n for n in entries if not any(database.get_many(_keys_of(n)))]
                if lost:
                    database.mark_damaged()
        if unknown or lost:
            what = ", ".join(map(os.fsdecode, sorted(lost)[:3])) or "its latest changes"
            more = f" and {len(lost) - 3} more" if len(lost) > 3 else ""
            raise DamagedDatabaseError(f"its database has lost {what}{more}")

    def set_all(self, refs: Mapping[bytes, Ref]) -> None:
        rows, kept = rows_for(refs), Receipts(self._database.folder)
        entries = {name: rows[TABLE + name] for name in refs}
        if not os.path.exists(self._database.folder + b"/" + RESERVE):
            self.settle()
        with kept:
            kept.remove(self._checksums_of(refs))
            self._database.write(rows | _receipt_rows(entries))
            self._remove_tombstones(self._tombstones() & {_tombstone(*e) for e in entries.items()})
            for name, entry in entries.items():
                kept.add(name, entry)

    def get(self, name: bytes) -> Ref | None:
        """Raises DamagedError for one that is damaged, or listed but missing."""
        entry, use = self._database.get_many(_keys_of(name))
        if (entry is None and use is None) or _tombstone(name, entry) in self._tombstones():
            return None
        if ref := entry and checked_ref(name, entry):
            return ref
        raise DamagedError(
            f"{os.fsdecode(name)} is damaged (`snapcache fsck --repair` may mend it)"
        )

    def scan(self) -> Iterator[tuple[bytes, Ref | None]]:
        removed = self._removed()
        return (row for row in super().scan() if row[0] not in removed)

    def last_uses(self, prefix: bytes = b"") -> list[tuple[bytes, int]]:
        removed = self._removed()
        return [use for use in super().last_uses(prefix) if use[0] not in removed]

    def names(self, prefix: bytes = b"") -> set[bytes]:
        return super().names(prefix) - self._removed()

    def delete(self, names: Iterable[bytes]) -> None:
        names, folder = list(names), self._database.folder
        with Receipts(folder) as kept:
            kept.remove(self._checksums_of(names))
            try:
                self._database.write(_dropped(names))
            except FullDiskError:
                for name in names:
                    path = folder + b"/" + _tombstone(name, self._database.get(TABLE + name))
                    os.close(open_own(path, os.O_RDONLY))
                sync_folder(folder)

    def settle(self) -> None:
        """Carry out the removals that found no room, give each ref a receipt, and keep a reserve.

        The receipt of a ref that is damaged or missing stays, to mend it.
        """
        database, kept = self._database, Receipts(self._database.folder)
        with kept:
            tombstones, present = self._tombstones(), self.names()
            noted = dict(database.scan(receipts.TABLE))
            gone = self._removed() | (noted.keys() - present)
            sound = {
                name: entry
                for name, entry in database.scan(TABLE)
                if name in present and checked_ref(name, entry)
            }
            new = {n: entry for n, entry in sound.items() if noted.get(n) != entry[:DIGEST_SIZE]}
            kept.remove(self._checksums_of({*gone, *new}))
            database.write(_dropped(gone) | _receipt_rows(new))
            self._remove_tombstones(tombstones)
            for name in sound.keys() - kept.entries().keys():
                kept.add(name, sound[name])
        if not os.path.exists(reserve := database.folder + b"/" + RESERVE):
            try:
                write_atomically(reserve, os.urandom(_RESERVE_BYTES), sync=False)
            except OSError:
                pass

    def _unknown(self, kept: Receipts) -> set[bytes]:
        return kept.checksums() - {checksum for _, checksum in self._database.scan(receipts.TABLE)}

    def _checksums_of(self, names: Iterable[bytes]) -> set[bytes]:
        return set(filter(None, self._database.get_many(receipts.TABLE + name for name in names)))

    def _tombstones(self) -> set[bytes]:
        return {name for name in os.listdir(self._database.folder) if name.startswith(_TOMBSTONE)}

    def _removed(self) -> set[bytes]:
        tombstones = self._tombstones()
        names = super().names() if tombstones else ()
        return {n for n in names if _tombstone(n, self._database.get(TABLE + n)) in tombstones}

    def _remove_tombstones(self, tombstones: set[bytes]) -> None:
        for name in tombstones:
            remove_tree(self._database.folder + b"/" + name)
        if tombstones:
            sync_folder(self._database.folder)


def _keys_of(name: bytes) -> tuple[bytes, bytes]:
    return TABLE + name, USE_TABLE + name


def _dropped(names: Iterable[bytes]) -> dict[bytes, bytes | None]:
    return {key: None for name in names for key in (*_keys_of(name), receipts.TABLE + name)}


def _receipt_rows(entries: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    return {receipts.TABLE + name: entry[:DIGEST_SIZE] for name, entry in entries.items()}


def _tombstone(name: bytes, entry: bytes | None) -> bytes:
    """It stands for one version of the ref, and so hides no later one."""
    return _TOMBSTONE + digest_bytes(name + (entry or b"")).hex().encode()
