"""Trees: Merkle folders. A tree is a blob that lists its entries, and is never trusted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from snapcache_store.digest import DIGEST_SIZE, Digest
from snapcache_store.errors import UnsafeTreeError
from snapcache_store.packing import pack, unpack_rows

FILE, FOLDER, LINK = "f", "d", "l"
MAX_DEPTH = 256
MAX_ENTRIES = 10_000_000
MAX_TREE_SIZE = 1 << 40
# The list of one folder: about 900,000 names.
MAX_LISTING_SIZE = 64 << 20
MAX_NAME = 255
MAX_LINK_TEXT = 4095
# Setuid and setgid are never stored for files; folders keep setgid and sticky.
MODE_MASKS = {FILE: 0o777, FOLDER: 0o3777, LINK: 0o777}
_ROW_TYPES = (bytes, str, int, bytes, int, int)
_SLASH, _DOTS = ord("/"), (b".", b"..")


class TreeSource(Protocol):
    def get(self, digest: Digest, limit: int) -> bytes: ...


class Entry(NamedTuple):
    name: bytes
    kind: str
    mode: int
    content: bytes  # a file's blob, a folder's tree, or a link's text
    size: int = 0
    mtime_ns: int = 0

    @property
    def digest(self) -> Digest:
        return Digest(self.content)


def encode_tree(entries: Iterable[Entry] | Iterable[list[Any]]) -> bytes:
    import msgpack  # noqa: F401 (`pack` then uses it, and trees are too many for the slow way)

    return pack(sorted(entries))


def decode_tree(data: bytes) -> list[Entry]:
    entries, last = [], b""
    for row in unpack_rows(data, len(Entry._fields)):
        entries.append(_checked_entry(row))
        # Sorted and unique, so a name can't be a link and then a folder written through it.
        if row[0] <= last:
            raise UnsafeTreeError(f"a tree repeats or misplaces the name {row[0]!r}")
        last = row[0]
    return entries


def read_tree(blobs: TreeSource, tree: Digest) -> list[Entry]:
    return decode_tree(blobs.get(tree, MAX_LISTING_SIZE))


def walk_tree(
    blobs: TreeSource, tree: Digest, prefix: bytes = b""
) -> Iterator[tuple[bytes, Entry]]:
    """Every entry with its relative path, each folder before its content."""
    if prefix.count(b"/") > MAX_DEPTH:
        raise UnsafeTreeError(f"a tree is nested deeper than {MAX_DEPTH} folders")
    for entry in read_tree(blobs, tree):
        yield prefix + entry.name, entry
        if entry.kind == FOLDER:
            yield from walk_tree(blobs, entry.digest, prefix + entry.name + b"/")


class Extent(NamedTuple):
    entries: int
    size: int
    depth: int


def measure_tree(blobs: TreeSource, tree: Digest) -> Extent:
    """Check a whole tree against the limits, reading each distinct folder once."""
    known: dict[Digest, Extent] = {}

    def measure(folder: Digest, level: int) -> Extent:
        if folder not in known and level <= MAX_DEPTH:
            entries = read_tree(blobs, folder)
            below = [measure(entry.digest, level + 1) for entry in entries if entry.kind == FOLDER]
            known[folder] = Extent(
                len(entries) + sum(extent.entries for extent in below),
                sum(item.size for item in entries) + sum(extent.size for extent in below),
                max((extent.depth + 1 for extent in below), default=0),
            )
        if level > MAX_DEPTH or level + known[folder].depth > MAX_DEPTH:
            raise UnsafeTreeError(f"a tree is nested deeper than {MAX_DEPTH} folders")
        check_totals(known[folder].entries, known[folder].size)
        return known[folder]

    return measure(tree, 0)


def check_totals(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES:
        raise UnsafeTreeError(f"a tree has more than {MAX_ENTRIES:,} entries")
    if size > MAX_TREE_SIZE:
        raise UnsafeTreeError(f"a tree holds more than {MAX_TREE_SIZE >> 40} TiB")


def is_safe_name(name: bytes) -> bool:
    # Searching for a number is ten times as quick as searching for bytes.
    return 0 < len(name) <= MAX_NAME and _SLASH not in name and 0 not in name and name not in _DOTS


def _checked_entry(row: Any) -> Entry:
    if type(row) is not tuple or tuple(map(type, row)) != _ROW_TYPES:
        raise UnsafeTreeError("a tree is malformed")
    name, kind, mode, content, size, _ = row
    if not is_safe_name(name):
        raise UnsafeTreeError(f"a tree holds the unsafe name {name[:80]!r}")
    if kind not in MODE_MASKS or mode & ~MODE_MASKS[kind] or size < 0:
        raise UnsafeTreeError(f"a tree gives {name!r} an unsafe kind or mode")
    if kind == LINK:
        is_well_formed = 0 < len(content) <= MAX_LINK_TEXT and 0 not in content
    else:
        is_well_formed = len(content) == DIGEST_SIZE
    if not is_well_formed:
        raise UnsafeTreeError("a tree is malformed")
    return tuple.__new__(Entry, row)
