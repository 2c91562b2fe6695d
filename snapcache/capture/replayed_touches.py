"""Keeps in a subtask's record how it used each path, so that a replay can stand for its trace."""

from __future__ import annotations

import os
from collections.abc import Sequence
from stat import S_ISDIR, S_ISREG
from struct import Struct
from time import monotonic_ns

from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.record import Observation, Record
from snapcache.tracing import trace
from snapcache.tracing.listings import read_listing
from snapcache.tracing.paths import Resolver
from snapcache.tracing.trace import WRITTEN, Listing, Touch, Trace
from snapcache_store.digest import UNREADABLE

# For each path of a record, observed ones first: its flags, its roles and its creation mode.
_USE = Struct("<IQH")
# For a name that a listing stands for, and that was never looked up.
_SOUGHT = Touch(b"", flags=trace.SEEN | trace.STRICT)
_LOOKS = trace.INSPECTED | trace.OPENED | trace.EXECUTED | trace.CLIMBED | trace.BYTES_USED
_NEW_FILES = (kinds.WRITE, kinds.MAKE_LINK, kinds.HARD_LINK, kinds.DELETE)


def encode_uses(record: Record, run: Trace) -> bytes:
    paths = (_absolute(name, record.workspace) for name in _names(record))
    touches = (run.touches.get(path, _SOUGHT) for path in paths)
    return b"".join(_USE.pack(t.flags, t.roles, t.creation_mode) for t in touches)


def has_uses(record: Record, uses: object) -> bool:
    return isinstance(uses, bytes) and len(uses) == _USE.size * len(_names(record))


def is_sharing(uses: bytes) -> bool:
    return any(flags & trace.SHARED for flags, _, _ in _USE.iter_unpack(uses))


def touches_of(
    record: Record,
    uses: bytes,
    above: Sequence[tuple[bytes, Observation]],
    disk: Disk,
    told: set[object],
) -> dict[bytes, Touch]:
    """Call when the record's observations hold, before its changes are made.

    In another checkout, `above` has what a real run would have looked at instead of a path.
    What it only read outside the workspace is left out if it is in `told`, and else added to that.
    A command that writes there gets no record, so the time of such a read does not matter.
    """
    touches: dict[bytes, Touch] = {}
    resolver, now = Resolver(touches, disk.workspace), monotonic_ns()
    rows = {row.path: row for row in record.observations}
    listed = {row.path for row in record.observations if row.kind == kinds.LISTING}
    actions = {change.path: change.action for change in record.changes}
    used = dict(zip(_names(record), _USE.iter_unpack(uses), strict=True))
    listed.update(row.path for _, row in above if row.kind == kinds.LISTING)
    news = [(row.path, _as_a_look(used[path], used.get(row.path))) for path, row in above]
    counterparts = {row.path for _, row in above}
    for name, use in used.items():
        if name in counterparts:
            continue
        if name[:1] == b"/" and name not in listed and not use[0] & WRITTEN:
            if (fact := (rows[name], use)) in told:
                continue
            told.add(fact)
        news.append((name, use))
    for name, use in sorted(news):
        touch = resolver.touch(_absolute(name, disk.workspace))
        touch.flags, touch.roles, touch.creation_mode = use
        if S_ISREG(touch.mode):
            row = rows.get(name)
            is_input = row is not None and row.kind == kinds.FILE and not row.is_own
            touch.content = row.value if row and is_input else None
            if touch.flags & WRITTEN and touch.content is None:
                status = disk.status(name)
                touch.content = (status and disk.digest(name, status)) or UNREADABLE
        if name in listed:
            touch.listing, touch.listed_ns = Listing(touch.roles, read_listing(touch.path)), now
        if touch.mode and not S_ISDIR(touch.mode) and actions.get(name) in _NEW_FILES:
            touch.flags |= trace.UNLINKED
    now = monotonic_ns()
    for touch in touches.values():
        if touch.flags & WRITTEN:
            touch.written_ns = touch.last_written_ns = now
    return touches


def _as_a_look(use: tuple[int, ...], own: tuple[int, ...] | None) -> tuple[int, ...]:
    """`own` is how the counterpart itself was used, if it was."""
    flags, roles, creation_mode = own or (0, 0, 0)
    return flags | use[0] & _LOOKS | _SOUGHT.flags, roles | use[1], creation_mode


def _names(record: Record) -> dict[bytes, None]:
    return dict.fromkeys(
        [row.path for row in record.observations] + [row.path for row in record.changes]
    )


def _absolute(name: bytes, workspace: bytes) -> bytes:
    if name[:1] == b"/":
        return name
    return workspace if name == b"." else os.path.join(workspace, name)
