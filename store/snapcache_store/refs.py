"""Refs: names that keep blobs and trees alive, each with the time of its last use."""

from __future__ import annotations

import time

from snapcache_store.digest import DIGEST_SIZE, Digest, digest_bytes
from snapcache_store.environment import MAX_KEY_SIZE
from snapcache_store.errors import DamagedError, StoreError
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Iterable, Iterator, Mapping

    from snapcache_store.database import Database

TABLE = b"r"
# Apart from the refs, so that marking a use rewrites 8 bytes.
USE_TABLE = b"u"


class Ref:
    """What a name holds. `note` is the owner's own data; the store does not read it."""

    __slots__ = ("blobs", "note", "trees")

    def __init__(
        self, blobs: Iterable[Digest] = (), trees: Iterable[Digest] = (), note: bytes = b""
    ) -> None:
        self.blobs = tuple(blobs)
        self.trees = tuple(trees)
        self.note = note

    def encode(self) -> bytes:
        return pack((self.blobs, self.trees, self.note))

    @staticmethod
    def decode(data: bytes) -> Ref:
        match unpack(data):
            case (tuple(blobs), tuple(trees), bytes(note)) if all(
                isinstance(digest, bytes) and len(digest) == DIGEST_SIZE for digest in blobs + trees
            ):
                return Ref(blobs, trees, note)
        raise DamagedError("a ref is malformed")


class Refs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, name: bytes, ref: Ref) -> None:
        """Call this only after everything that the ref names is stored."""
        self.set_all({name: ref})

    def set_all(self, refs: Mapping[bytes, Ref]) -> None:
        """All or none."""
        self._database.write(rows_for(refs))

    def get(self, name: bytes) -> Ref | None:
        """A damaged ref counts as absent."""
        entry = self._database.get(TABLE + name)
        return None if entry is None else checked_ref(name, entry)

    def scan(self) -> Iterator[tuple[bytes, Ref | None]]:
        """Every ref, by name. None stands for a damaged one."""
        return ((name, checked_ref(name, entry)) for name, entry in self._database.scan(TABLE))

    def last_uses(self, prefix: bytes = b"") -> list[tuple[bytes, int]]:
        """Full names under a prefix, each with its last use in ns since 1970, latest first."""
        uses = [
            (prefix + rest, int.from_bytes(stamp[:8], "little"))
            for rest, stamp in self._database.scan(USE_TABLE + prefix)
        ]
        return sorted(uses, key=lambda use: -use[1])

    def names(self, prefix: bytes = b"") -> builtins.set[bytes]:
        """Of every ref that has left a trace, damaged ones too."""
        scan = self._database.scan
        return {prefix + rest for table in (TABLE, USE_TABLE) for rest, _ in scan(table + prefix)}

    def settle(self) -> None:
        """Finish what had to wait. Collection calls this last."""

    def mark_used(self, name: bytes) -> None:
        """Refs are listed by their uses, so this must not revive one that has just gone."""
        self._database.write_beside(TABLE + name, USE_TABLE + name, _now())

    def delete(self, names: Iterable[bytes]) -> None:
        self._database.write({table + name: None for name in names for table in (TABLE, USE_TABLE)})


def rows_for(refs: Mapping[bytes, Ref]) -> dict[bytes, bytes]:
    rows = {}
    for name, ref in refs.items():
        if len(TABLE + name) >= MAX_KEY_SIZE:
            raise StoreError(f"a ref's name is longer than {MAX_KEY_SIZE - 2} bytes")
        body = ref.encode()
        rows[TABLE + name] = digest_bytes(name + body) + body
        rows[USE_TABLE + name] = _now()
    return rows


def checked_ref(name: bytes, entry: bytes) -> Ref | None:
    body = entry[DIGEST_SIZE:]
    try:
        return Ref.decode(body) if digest_bytes(name + body) == entry[:DIGEST_SIZE] else None
    except DamagedError:
        return None


def _now() -> bytes:
    return time.time_ns().to_bytes(8, "little")
