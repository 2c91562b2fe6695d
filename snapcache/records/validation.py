"""Checks a record that came from an import or a team cache, before it enters our store."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.records import record as kinds
from snapcache.records.key import PART_SIZE, command_prefix, key_digest
from snapcache.records.record import Record, is_safe_change, is_safe_path
from snapcache.records.roots import Roots
from snapcache.records.terms import TERMS, Terms, terms_of
from snapcache_store.digest import DIGEST_SIZE, digest_bytes
from snapcache_store.errors import DamagedError

MAX_RECORD_SIZE = 512 << 20


def checked_record(name: bytes, data: bytes) -> Record:
    """Raises DamagedError unless the bytes are a safe record that belongs under that ref name."""
    if len(data) > MAX_RECORD_SIZE:
        raise DamagedError(f"a record is larger than {MAX_RECORD_SIZE >> 20} MiB")
    record = Record.decode(data)
    if not _is_well_formed(record):
        raise DamagedError("a record is malformed or unsafe")
    command = command_prefix(
        list(map(Roots(*terms_of(record).roots).hidden, record.argv)), record.folder
    )
    expected = b"%s%s/%s" % (
        command,
        key_digest(command, record.parts),
        digest_bytes(data).hex().encode(),
    )
    if name != expected:
        raise DamagedError("a record does not belong under its name")
    return record


def _is_well_formed(record: Record) -> bool:
    return (
        isinstance(record.offsets, tuple)
        and all(map(_are_paths, (record.argv, record.climbed, record.outputs)))
        and _are_paths((record.folder, record.workspace))
        and isinstance(record.parts, dict)
        and all(map(_is_part, record.parts.items()))
        and all(
            isinstance(n, int | float) and 0 <= n < 1e11 for n in (record.created, record.seconds)
        )
        and isinstance(record.log_size, int)
        and isinstance(record.details, dict)
        and isinstance(record.details.get(TERMS, {}), dict)
        and _are_terms(terms_of(record))
        and all(digest is None or _is_digest(digest) for digest in (record.log, record.snapshot))
        and all(map(_is_observation, record.observations))
        and all(map(_is_change, record.changes))
        and all(map(is_safe_path, record.outputs))
        and all(all(map(_is_group, order)) for order in record.orders)
        and all(map(_is_offset, record.offsets))
    )


def _are_terms(terms: Terms) -> bool:
    match (terms.roots, terms.bound, terms.streams, terms.volatile, terms.known):
        case ((_, _), (str(), str()), dict(streams), dict(volatile), tuple(known)):
            lists = (terms.roots, terms.locks, terms.depfiles, terms.sparse, terms.bytecode)
            return (
                all(map(_are_paths, (*lists, terms.ci_detectors)))
                and all(
                    isinstance(name, str)
                    for name in (terms.name_holder, terms.path_asker, *known, *streams, *volatile)
                )
                and all(isinstance(each, bytes) for each in (*streams.values(), *volatile.values()))
            )
    return False


def _are_paths(paths: object) -> bool:
    return isinstance(paths, tuple) and all(
        isinstance(path, bytes) and b"\0" not in path for path in paths
    )


def _is_digest(value: object) -> bool:
    return isinstance(value, bytes) and len(value) == DIGEST_SIZE


def _is_part(item: tuple[object, object]) -> bool:
    match item:
        case (str(name), bytes(digest)):
            return "\0" not in name and len(digest) == PART_SIZE
    return False


def _is_observation(row: Sequence[object]) -> bool:
    """Without `match`, which is slow for the many thousand rows of a batch."""
    path, kind, mode, value, is_own = row
    if type(path) is not bytes or b"\0" in path or type(is_own) is not bool:
        return False
    if type(kind) is not int or not (mode is None or isinstance(mode, int)):
        return False
    if kind in (kinds.FILE, kinds.LINK):
        return type(value) is bytes
    if kind != kinds.LISTING:
        return 0 <= kind <= kinds.SOLE and (value is None or isinstance(value, int))
    match value:
        case (bytes(), tuple(names)):
            return mode is None and _are_paths(names)
    return False


def _is_change(row: object) -> bool:
    match row:
        case (bytes(path), int(action), int(mode), bytes(content), int(size)):
            return (
                0 <= action <= kinds.HARD_LINK
                and size >= 0
                and (_is_digest(content) if action in kinds.WRITES else b"\0" not in content)
                and is_safe_change(kinds.Change(path, action, mode, content, size))
            )
    return False


def _is_group(group: object) -> bool:
    match group:
        case (bool(), tuple(paths)):
            return bool(paths) and _are_paths(paths)
    return False


def _is_offset(row: object) -> bool:
    match row:
        case (int(descriptor), int(offset)):
            return 0 <= descriptor < 1 << 20 and 0 <= offset < 1 << 62
    return False
