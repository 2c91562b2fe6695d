"""A record: the observations, changes and log of one run. Its format is in docs/records.md."""

from __future__ import annotations

from snapcache.records import tables
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    # path, kind, mode, value, and whether the path may also hold what the run left there
    Observation = tuple[bytes, int, int | None, Any, bool]
    # path, action, mode, content (a digest, a link's text or another path), size
    Change = tuple[bytes, int, int, bytes, int]
    # Groups of paths, each older than the next; True where a group's mtimes are all equal.
    Order = Sequence[tuple[bool, Sequence[bytes]]]

# Kinds of observation.
ABSENT = 0
FILE = 1  # mode, or None for any; value is the digest, empty if it could not be read
FOLDER = 2  # mode, or None if it was only passed through
LINK = 3  # value is the text
KIND = 4  # only its kind was seen, given as S_IFMT bits in mode
LISTING = 5  # value is (entries joined by "/", names that don't count)
TRUNCATABLE = (
    6  # mode that it must have, or None; value is the mode if created, None if it must exist
)
REPLACEABLE = 7  # anything but a folder
SOLE = 8  # it has no other hard link
# Among the names that don't count in a listing: no plain file does.
ONLY_FOLDERS = b"/"

# Actions of a change.
DELETE = 0
MAKE_FOLDER = 1  # or set its mode
WRITE = 2  # a new file
REWRITE = 3  # in place, and set its mode
OVERWRITE = 4  # in place, keeping its mode; `mode` is for when it is absent
SET_MODE = 5
MAKE_LINK = 6
HARD_LINK = 7
WRITES = (WRITE, REWRITE, OVERWRITE)

_UNSAFE_PARTS = (b"/./", b"/../", b"/.git/")
_TABLES = {"observations": tables.OBSERVATIONS, "changes": tables.CHANGES}


class Record:
    argv: Sequence[bytes] = ()
    folder: bytes = b"."
    # Where it ran. Empty if nothing in it can depend on that.
    workspace: bytes = b""
    parts: Mapping[str, bytes] = {}
    created: float = 0.0
    seconds: float = 0.0
    observations: Sequence[Observation] = ()
    orders: Sequence[Order] = ()
    # Paths outside the workspace that were reached through `..` from within.
    climbed: Sequence[bytes] = ()
    # Deletions from the deepest, folders, files as they were written.
    changes: Sequence[Change] = ()
    # Declared outputs: a replay removes from them whatever is not among the changes.
    outputs: Sequence[bytes] = ()
    log: Digest | None = None
    log_size: int = 0
    # Where each inherited file's offset ended.
    offsets: Sequence[tuple[int, int]] = ()
    # What a setup installed.
    snapshot: Digest | None = None
    # What one kind of task keeps beside all this, in plain msgpack values.
    details: Mapping[str, Any] = {}

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def encode(self) -> bytes:
        fields = dict(vars(self))
        for name, layout in _TABLES.items():
            fields[name] = tables.encode_table(getattr(self, name), layout)
        return pack(fields)

    @staticmethod
    def decode(data: bytes) -> Record:
        """For our own store. Check a record from elsewhere with `record_check` first."""
        fields = _fields(data)
        for name, layout in _TABLES.items():
            fields[name] = tables.decode_table(fields.get(name), layout)
        return Record(**fields)

    def blobs(self) -> list[Digest]:
        """Those that a replay may need."""
        written = {Digest(change[3]) for change in self.changes if change[1] in WRITES}
        return sorted(written | {self.log} if self.log else written)


def observations_at(paths: Iterable[bytes], data: bytes) -> Sequence[Observation]:
    """Some of an encoded record's observations of these paths, without decoding the rest."""
    return tables.first_rows_of(paths, _fields(data).get("observations"), tables.OBSERVATIONS)


def _fields(data: bytes) -> dict[str, Any]:
    fields = unpack(data)
    if not isinstance(fields, dict) or not fields.keys() <= Record.__annotations__.keys():
        raise DamagedError("a record is malformed")
    return fields


def is_safe_change(change: Change) -> bool:
    """It stays in the workspace, out of its .git, and sets no setuid or setgid bit on a file."""
    path, action, mode, content, _ = change
    if mode & ~(0o3777 if action == MAKE_FOLDER else 0o777):
        return False
    if action == HARD_LINK and not is_safe_path(content):
        return False
    return is_safe_path(path) or (path == b"." and action == MAKE_FOLDER)


def are_safe_changes(changes: Sequence[Change]) -> bool:
    """As `is_safe_change` for each, but thousands of plain ones are judged as one long path."""
    plain = [row[0] for row in changes if row[1] in WRITES and not row[2] & ~0o777]
    others = [row for row in changes if row[1] not in WRITES or row[2] & ~0o777]
    return (not plain or is_safe_path(b"/".join(plain))) and all(map(is_safe_change, others))


def is_safe_path(path: bytes) -> bool:
    framed = b"/" + path + b"/"
    if b"//" in framed or 0 in path:
        return False
    return b"/." not in framed or not any(part in framed for part in _UNSAFE_PARTS)
