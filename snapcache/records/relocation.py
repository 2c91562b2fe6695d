"""Decides whether a record made in one checkout serves another.

This is worked out when another checkout first asks, so that a miss need not search every input for
the workspace's path.
"""

from __future__ import annotations

import os

from snapcache.paths import is_within
from snapcache.records import record as kinds
from snapcache.records.log import read_log
from snapcache.records.record import Observation
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from snapcache.records.disk import Disk
    from snapcache.records.record import Record
    from snapcache_store.store import Store

# gzip, zip, zstd, xz, bzip2, lz4, 7z: a path inside them can't be seen.
_COMPRESSED = (
    b"\x1f\x8b",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"BZh",
    b"\x04\x22\x4d\x18",
    b"7z\xbc\xaf",
)
_NAME_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
# A shorter folder name turns up in any binary by chance.
_SHORTEST_TELLING_NAME = 3
_UNESCAPED = _NAME_BYTES | frozenset(b"/.-")
_VERDICTS = b"binding/"
# Contents that were searched in vain, each with the path. Hundreds of subtasks share one compiler.
_free_of_path: set[tuple[bytes, bytes]] = set()


def observations_above(
    record: Record, workspace: bytes, environment: Mapping[bytes, bytes]
) -> list[Observation]:
    """What the run looked for above its workspace, as it would above this one.

    A trace shows which path was used, but not how it was arrived at. So a path under one of the
    workspace's parents counts as relative to it, unless it is plainly absolute.
    """
    old, new = _parents(record.workspace), _parents(workspace)
    levels = {folder: level for level, folder in reversed(list(enumerate(old)))}
    sought: dict[bytes, set[int]] = {}
    placed = []
    for observation in record.observations:
        folder, rest = _split_at_parent(observation.path, levels, record.workspace)
        sought.setdefault(rest.partition(b"/")[0], set()).add(levels[folder])
        if levels[folder]:
            placed.append((folder, rest, observation))

    named = b"\0".join((*environment.values(), *record.argv))
    climbed = set(record.climbed)
    moved: list[Observation] = []
    for folder, rest, observation in placed:
        level, name = levels[folder], rest.partition(b"/")[0]
        is_searched = sought[name] >= set(range(1 if level > 1 else 0, level + 1))
        is_absolute = folder in (b"", environment.get(b"HOME")) or folder + b"/" + name in named
        if name and is_absolute and not is_searched and observation.path not in climbed:
            continue
        places = {new[min(level, len(new) - 1)]}
        if is_searched and level == len(old) - 1:
            places.update(new[level:])  # the search went on to the root
        _, kind, mode, value, is_own = observation
        for place in places - {folder}:
            path = (place + b"/" + rest).rstrip(b"/") or b"/"
            moved.append(Observation(path, kind, mode, value, is_own))
    return moved


def binding(store: Store, name: bytes, record: Record, disk: Disk) -> str:
    """Why a record whose observations hold can't serve this checkout; empty if it can."""
    if any(
        path[:1] == b"/" and is_within(path, disk.workspace) for path, *_ in record.observations
    ):
        return "it names this checkout by its path"
    same_name = os.path.basename(record.workspace) == os.path.basename(disk.workspace)
    neighbours = _neighbours(record, disk)
    question = digest_bytes(b"\0".join([name, b"%d" % same_name, *neighbours]))
    ref_name = _VERDICTS + question.hex().encode()
    if known := store.refs.get(ref_name):
        return os.fsdecode(known.note)
    verdict = _holder_of_path(store, record, disk, neighbours)
    if not verdict and not same_name:
        verdict = _holder_of_name(store, record, disk)
    try:
        store.refs.set(ref_name, Ref(note=os.fsencode(verdict)))
    except StoreError:
        pass
    return verdict


def _neighbours(record: Record, disk: Disk) -> list[bytes]:
    """What it used beside its workspace's parents, where this checkout has a counterpart."""
    old, new = _parents(record.workspace), _parents(disk.workspace)
    levels = {folder: level for level, folder in enumerate(old)}
    found = set()
    for path, kind, *_ in record.observations:
        folder, rest = _split_at_parent(path, levels, record.workspace)
        if kind != kinds.ABSENT and 0 < levels[folder] < len(new) and folder not in new:
            found.add((folder, rest.partition(b"/")[0]))
    return sorted(
        folder + b"/" + name
        for folder, name in found
        if name and disk.status(new[levels[folder]] + b"/" + name)
    )


def _holder_of_path(store: Store, record: Record, disk: Disk, neighbours: list[bytes]) -> str:
    path = _telling_part(record.workspace)
    if path == b"/" or any(mentions([word], record.workspace) for word in record.argv):
        return "its command names that path"
    for word in (path, *map(_telling_part, neighbours)):
        for output, pieces in _outputs(store, record):
            first = next(pieces, b"")
            if first.startswith(_COMPRESSED):
                return f"{os.fsdecode(output)} is compressed, and may hold that path"
            if mentions(_chain(first, pieces), word):
                return f"{os.fsdecode(output)} holds that path"
        if _log_holds(store, record, word):
            return "its log holds that path, where it can't be replaced"
    for source, content, pieces in _inputs(record, disk):
        if (content, path) not in _free_of_path and mentions(pieces, path):
            return f"{os.fsdecode(source)} holds that path"
        _free_of_path.add((content, path))
    return ""


def _telling_part(path: bytes) -> bytes:
    """Spaces and accents are escaped in many ways, so take the longest stretch without them."""
    stretches = bytes(byte if byte in _UNESCAPED else 0 for byte in path).split(b"\0")
    whole_names = [stretches[0], *(b"/" + s.partition(b"/")[2] for s in stretches[1:])]
    if len(stretches) > 1:
        whole_names[:-1] = [stretch.rpartition(b"/")[0] + b"/" for stretch in whole_names[:-1]]
    return max(whole_names, key=len).rstrip(b"/") or b"/"


def _log_holds(store: Store, record: Record, word: bytes) -> bool:
    """Only the workspace's own path, in text, is replaced."""
    is_binary = False
    for _, data in read_log(store.blobs, record):
        if data.startswith(_COMPRESSED):
            return True
        is_binary = is_binary or b"\0" in data
    frames = (data for _, data in read_log(store.blobs, record))
    return (is_binary or word != record.workspace) and mentions(frames, word)


def _holder_of_name(store: Store, record: Record, disk: Disk) -> str:
    """Tools name things after the workspace's folder. Suspect that if no input explains it."""
    name = os.path.basename(record.workspace)
    if len(name) < _SHORTEST_TELLING_NAME:
        return ""
    if mentions([b" ".join(record.argv)], name):
        return ""
    for path, *_ in record.changes:
        if mentions([os.path.basename(path)], name) and not _has_namesake(record, name):
            return f"{os.fsdecode(path)} is named after that folder"
    holders = [
        os.fsdecode(path) for path, pieces in _outputs(store, record) if mentions(pieces, name)
    ]
    if record.log and mentions(store.blobs.stream(record.log), name, unless_after=b"/"):
        holders.append("its log")
    if not holders:
        return ""
    if any(
        source[:1] != b"/" and (mentions([source], name) or mentions(pieces, name))
        for source, _, pieces in _inputs(record, disk)
    ):
        return ""
    return f"{holders[0]} holds that folder's name"


def _has_namesake(record: Record, name: bytes) -> bool:
    """Whether a source's own name explains an output's, as app.c does app.o."""
    return any(
        kind == kinds.FILE and path[:1] != b"/" and not is_own and mentions([path], name)
        for path, kind, _, _, is_own in record.observations
    )


def mentions(pieces: Iterable[bytes], word: bytes, unless_after: bytes = b"") -> bool:
    """Whether the word occurs other than as part of a longer name."""
    window = b"\0"
    for piece in _chain(b"", pieces, last=b"\0"):
        window = window[-len(word) - 1 :] + piece
        at = window.find(word, 1)
        while 0 < at < len(window) - len(word):
            before, after = window[at - 1], window[at + len(word)]
            starts = word[:1] == b"/" or (before not in _NAME_BYTES and before not in unless_after)
            if starts and after not in _NAME_BYTES:
                return True
            at = window.find(word, at + 1)
    return False


def _chain(first: bytes, pieces: Iterable[bytes], last: bytes = b"") -> Iterator[bytes]:
    yield first
    yield from pieces
    yield last


def _outputs(store: Store, record: Record) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    for path, action, _, content, _ in record.changes:
        if action in kinds.WRITES:
            yield path, store.blobs.stream(Digest(content))
        elif action != kinds.DELETE:
            yield path, iter([content])


def _inputs(record: Record, disk: Disk) -> Iterator[tuple[bytes, bytes, Iterator[bytes]]]:
    """Each one's path, its digest or its link's text, and its bytes."""
    for path, kind, _, value, is_own in record.observations:
        if kind == kinds.LINK:
            yield path, value, iter([value])
        elif kind == kinds.FILE and value and not is_own:
            yield path, value, _read(disk.absolute(path))


def _read(path: bytes) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(1 << 20):
            yield piece


def _parents(workspace: bytes) -> list[bytes]:
    """The workspace, then each folder above it. The root is empty."""
    names = workspace.rstrip(b"/").split(b"/")
    return [b"/".join(names[:count]) for count in range(len(names), 0, -1)]


def _split_at_parent(
    path: bytes, levels: Mapping[bytes, int], workspace: bytes
) -> tuple[bytes, bytes]:
    if path[:1] != b"/":
        return workspace.rstrip(b"/"), path
    folder = path.rstrip(b"/")
    while folder not in levels:
        folder = folder.rpartition(b"/")[0]
    return folder, path[len(folder) + 1 :]
