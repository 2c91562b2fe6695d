"""A record: the observations, changes and log of one run. Its format is in docs/records.md."""

from __future__ import annotations

from snapcache.named_tuple import NamedTuple
from snapcache.records import tables
from snapcache_store.digest import Digest
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    # Each group is older than the next.
    Order = Sequence["Group"]

# Kinds of observation.
ABSENT = 0
FILE = 1  # mode, or None for any; value is the digest, empty if it could not be read
FOLDER = 2  # mode; or None if it was only passed through, and value is its needs or None
LINK = 3  # value is the text
KIND = 4  # only its kind was seen, given as S_IFMT bits in mode; value is its size or None
LISTING = 5  # value is (entries joined by "/", names that don't count)
# The mode that it must have, or None; value is the mode if created, None if it must exist.
TRUNCATABLE = 6
REPLACEABLE = 7  # anything but a folder
SOLE = 8  # it has no other hard link
# What a run may need of a folder, beside entering it.
WRITABLE = 1
NO_SETGID = 2  # a new folder would inherit that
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
_NOTHING: Mapping[str, Any] = {}
# The format: each stored name, and the attribute that holds it. Released versions refuse a record
# with a name that they don't know.
_STORED_NAMES = {
    "argv": "argv",
    "folder": "folder",
    "workspace": "workspace",
    "parts": "parts",
    "created": "created",
    "seconds": "seconds",
    "observations": "observations",
    "orders": "orders",
    "climbed": "climbed",
    "changes": "changes",
    "outputs": "outputs",
    "log": "log",
    "log_size": "log_size",
    "offsets": "offsets",
    "snapshot": "snapshot",
    "details": "details",
}


class Observation(NamedTuple):
    """What a run found at a path. The kind says what `mode` and `value` mean."""

    path: bytes
    kind: int
    mode: int | None = None
    value: Any = None
    # The path may also hold what the run left there.
    is_own: bool = False


class Change(NamedTuple):
    """What a run did to a path."""

    path: bytes
    action: int
    mode: int = 0
    # A file's digest, a link's text, or the other path of a hard link.
    content: bytes = b""
    size: int = 0


class Group(NamedTuple):
    """Paths that share a place in an order of mtimes."""

    are_equal: bool
    paths: Sequence[bytes]


class Record:
    __slots__ = tuple(_STORED_NAMES.values())

    def __init__(
        self,
        *,
        argv: Sequence[bytes] = (),
        folder: bytes = b".",
        workspace: bytes = b"",
        parts: Mapping[str, bytes] = _NOTHING,
        created: float = 0.0,
        seconds: float = 0.0,
        observations: Sequence[Observation] = (),
        orders: Sequence[Order] = (),
        climbed: Sequence[bytes] = (),
        changes: Sequence[Change] = (),
        outputs: Sequence[bytes] = (),
        log: Digest | None = None,
        log_size: int = 0,
        offsets: Sequence[tuple[int, int]] = (),
        snapshot: Digest | None = None,
        details: Mapping[str, Any] = _NOTHING,
    ) -> None:
        self.argv = argv
        self.folder = folder
        # Where it ran. Empty if nothing in it can depend on that.
        self.workspace = workspace
        self.parts = parts
        self.created = created
        self.seconds = seconds
        self.observations = observations
        self.orders = orders
        # Paths outside the workspace that were reached through `..` from within.
        self.climbed = climbed
        # Deletions from the deepest, folders, files as they were written.
        self.changes = changes
        # Declared outputs: a replay removes from them whatever is not among the changes.
        self.outputs = outputs
        self.log = log
        self.log_size = log_size
        # Where each inherited file's offset ended.
        self.offsets = offsets
        # What a setup installed.
        self.snapshot = snapshot
        # What one kind of task keeps beside all this, in plain msgpack values.
        self.details = details

    def encode(self) -> bytes:
        stored = {name: getattr(self, attribute) for name, attribute in _STORED_NAMES.items()}
        stored["observations"] = tables.encode_table(self.observations, tables.OBSERVATIONS)
        stored["changes"] = tables.encode_table(self.changes, tables.CHANGES)
        stored["orders"] = [list(map(tuple, order)) for order in self.orders]
        return pack(stored)

    @staticmethod
    def decode(data: bytes) -> Record:
        """For our own store. A record from elsewhere goes through `checked_record`."""
        stored = _stored_fields(data)
        stored["observations"] = tables.decode_table(
            stored.get("observations"), tables.OBSERVATIONS, Observation
        )
        stored["changes"] = tables.decode_table(stored.get("changes"), tables.CHANGES, Change)
        stored["orders"] = _decode_orders(stored.get("orders", ()))
        return Record(**{_STORED_NAMES[name]: value for name, value in stored.items()})

    def copy(self) -> Record:
        return Record(**{name: getattr(self, name) for name in self.__slots__})

    def blobs(self) -> list[Digest]:
        """Those that a replay may need."""
        written = {Digest(change.content) for change in self.changes if change.action in WRITES}
        return sorted(written | {self.log} if self.log else written)


def observations_at(paths: Iterable[bytes], data: bytes, workspace: bytes) -> Sequence[Observation]:
    """Some of an encoded record's observations of these paths, without decoding the rest.

    None if it is from another workspace, where its files may have named that.
    """
    stored = _stored_fields(data)
    if stored.get("workspace", b"") not in (b"", workspace):
        return ()
    return tables.first_rows_of(paths, stored.get("observations"), tables.OBSERVATIONS, Observation)


def _stored_fields(data: bytes) -> dict[str, Any]:
    stored = unpack(data)
    if not isinstance(stored, dict) or not stored.keys() <= _STORED_NAMES.keys():
        raise DamagedError("a record is malformed")
    return stored


def _decode_orders(orders: object) -> tuple[Order, ...]:
    if isinstance(orders, tuple) and all(isinstance(order, tuple) for order in orders):
        try:
            return tuple(tuple([Group(*group) for group in order]) for order in orders)
        except TypeError:
            pass
    raise DamagedError("a record is malformed")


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
    plain = [row.path for row in changes if row.action in WRITES and not row.mode & ~0o777]
    others = [row for row in changes if row.action not in WRITES or row.mode & ~0o777]
    return (not plain or is_safe_path(b"/".join(plain))) and all(map(is_safe_change, others))


def is_safe_path(path: bytes) -> bool:
    framed = b"/" + path + b"/"
    if b"//" in framed or 0 in path:
        return False
    return b"/." not in framed or not any(part in framed for part in _UNSAFE_PARTS)
