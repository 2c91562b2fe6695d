"""Folds a subtask's trace into that of the command, or the subtask, that started it.

Two tracers may have met one path in either order, so each touch has times. Where the order leaves
a doubt, the merged touch is the stricter, or FOREIGN; that costs only the outer record.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from stat import S_IFMT, S_ISDIR, S_ISLNK, S_ISREG
from time import monotonic_ns

from snapcache.reasons import Reason
from snapcache.tracing import trace
from snapcache.tracing.recorder import Recorder
from snapcache.tracing.trace import (
    ALTERED,
    CLEARED,
    DISTURBED,
    FOREIGN,
    INSPECTED,
    LISTED_BY_WRITER,
    MODE_USED,
    SEEN,
    STRICT,
    UNLINKED,
    UNLISTED,
    WRITTEN,
    Comparison,
    Listing,
    Touch,
    Trace,
)
from snapcache.tracing.tracee import Program

_PLACE = UNLISTED | LISTED_BY_WRITER
_FIRST_WRITE = (
    trace.TRUNCATED
    | trace.MAY_CREATE
    | trace.RENAMED_OVER
    | trace.MADE_EXCLUSIVELY
    | trace.MADE_PRIVATE
)
# True of a path whenever it happened.
_ANY_TIME = (
    trace.OPENED
    | trace.EXECUTED
    | trace.CLIMBED
    | trace.MODE_SET
    | trace.ATTRIBUTES_SET
    | trace.TIMES_SET
    | trace.LOCKED
    | trace.BUSY
    | trace.NAME_GIVEN
    | MODE_USED
    | DISTURBED
    | UNLINKED
)


def fold(
    recorder: Recorder, inner: Trace, program: Program, began_ns: int, *, was_alone: bool
) -> bytes:
    """`program` stands for all of the subtask's, which started at `began_ns`.

    `was_alone` says that no other process has made a call that we trace since then.
    Returns a file that both the subtask and another process wrote meanwhile, if there is one.
    """
    outer, contested, now = recorder.trace, b"", monotonic_ns()
    written = [touch for touch in inner.touches.values() if touch.flags & WRITTEN]
    for touch in written:
        touch.flags = _placed(touch.flags, recorder.place_in_listing(touch, program))
        # It may have held the file open to its end.
        touch.last_written_ns = now
        known = outer.touches.get(touch.path)
        if known and known.last_written_ns > began_ns and not os.path.isdir(touch.path):
            contested = touch.path
            known.flags, touch.flags = known.flags & ~DISTURBED, touch.flags & ~DISTURBED
    misled = [
        touch.path
        for touch in (() if was_alone else inner.touches.values())
        if (known := outer.touches.get(touch.path)) and _may_have_misled(known, touch)
    ]
    # Parents come before their children, which inherit from them.
    for touch in inner.touches.values():
        _add(outer, touch, program)
    for path in misled:
        outer.doubts.setdefault(Reason.CHANGED_DURING_RUN.name, os.fsdecode(path))
    _list_again(recorder, [t for t in inner.touches.values() if t.listing is not None], began_ns)
    if written:
        recorder.writes += [(now, outer.touches[touch.path]) for touch in written]
        if any(touch.flags & UNLINKED and not S_ISREG(touch.mode) for touch in written):
            recorder.forget_folders()
        recorder.interference.resume([touch.path for touch in written])
    _fold_summary(outer, inner, began_ns)
    return contested


def _add(outer: Trace, touch: Touch, program: Program) -> None:
    is_claimed = touch.flags & WRITTEN or (touch.flags & SEEN and not touch.flags & STRICT)
    touch.claimants = (program,) if is_claimed else ()
    touch.listers = (program,) if touch.listing is not None else ()
    known = outer.touches.get(touch.path)
    if known is None:
        parent = outer.touches.get(touch.path.rpartition(b"/")[0])
        if parent is not None and parent.flags & CLEARED:
            touch.flags = touch.flags & ~STRICT | CLEARED
            if not touch.mode or touch.flags & WRITTEN:
                touch.listing, touch.listers = None, ()
        outer.touches[touch.path] = touch
    elif known.seen_ns <= touch.seen_ns:
        merge(known, touch)
    else:
        # Handlers may hold the touch that we know, so that one must stay.
        merge(touch, known)
        for name in Touch.__slots__:
            setattr(known, name, getattr(touch, name))


def merge(first: Touch, second: Touch) -> None:
    """Add to the touch of the tracer that met a path first what another tracer saw of it."""
    flags, other = first.flags, second.flags
    is_after_write = bool(flags & WRITTEN) and first.written_ns < second.seen_ns
    # One who only looked has taken the other's write for a stranger's.
    foreign = (0 if other & WRITTEN and not flags & WRITTEN else flags & FOREIGN) | (
        0 if flags & WRITTEN and not other & WRITTEN else other & FOREIGN
    )
    strict = 0 if flags & CLEARED else STRICT
    merged = flags | other & _ANY_TIME | (0 if flags & UNLINKED else other & ALTERED)
    if S_ISREG(first.mode) and flags & (WRITTEN | UNLINKED) == WRITTEN and other & UNLINKED:
        merged |= ALTERED  # one gave it another name, and the other took the old one away
    if flags & WRITTEN:
        merged |= (MODE_USED if other & INSPECTED else 0) | (strict if other & WRITTEN else 0)
    if not is_after_write:
        merged |= other & (SEEN | INSPECTED | trace.BYTES_USED) | other & strict
        if _is_same_state(first, second):
            first.content = first.content or second.content
        elif not (flags & WRITTEN and not first.mode and S_ISDIR(second.mode)):
            foreign = FOREIGN
        if flags & WRITTEN:
            merged |= strict if other & SEEN else 0
            if other & WRITTEN:
                merged = merged & ~(_FIRST_WRITE | _PLACE) | SEEN | INSPECTED
        elif other & WRITTEN:
            merged |= other & (WRITTEN | _FIRST_WRITE | _PLACE | trace.SHARED)
            writer = second.claimants[-1]
            if not all(claimant.started(writer) for claimant in first.claimants):
                merged |= strict
            first.creation_mode, first.written_ns = second.creation_mode, second.written_ns
        if not merged & STRICT and not flags & WRITTEN:
            merged |= other & CLEARED
        if not flags & WRITTEN and (other & WRITTEN or not merged & STRICT):
            first.claimants = _with(first.claimants, second.claimants)
    if merged & WRITTEN and merged & INSPECTED and S_ISREG(first.mode) and first.content is None:
        foreign = FOREIGN  # what it held is lost
    first.flags = merged & ~FOREIGN | foreign
    first.roles |= second.roles
    first.last_written_ns = max(first.last_written_ns, second.last_written_ns)
    if second.listing is not None and not flags & CLEARED:
        _merge_listings(first, second, second.listing)


def _with(programs: tuple[Program, ...], more: tuple[Program, ...]) -> tuple[Program, ...]:
    """Two subtasks that claim a path rule out every writer, so more need not be kept."""
    return programs[:2] + more


def _merge_listings(first: Touch, second: Touch, listing: Listing) -> None:
    if first.listing is None or second.listed_ns < first.listed_ns:
        entries, first.listed_ns = listing.entries, second.listed_ns
    else:
        entries = first.listing.entries
    first.listing = Listing(listing.roles | (first.listing.roles if first.listing else 0), entries)
    if all(lister.roles & (trace.OVERWRITER | trace.REMOVER) for lister in first.listers):
        first.listers += second.listers


def _is_same_state(first: Touch, second: Touch) -> bool:
    if S_ISDIR(first.mode):
        return first.mode == second.mode
    old, new = first.stamp, second.stamp
    # A new hard link moves only the ctime. The survey tells that from a change.
    return (S_IFMT(first.mode), old.size, old.mtime_ns) == (
        S_IFMT(second.mode),
        new.size,
        new.mtime_ns,
    )


def _may_have_misled(known: Touch, touch: Touch) -> bool:
    """A tracer reads a link once, and follows its old text while another changes it."""
    if not touch.flags & WRITTEN:
        return S_ISLNK(touch.mode) and known.last_written_ns > touch.seen_ns
    return S_ISLNK(known.mode) or (bool(known.mode) and os.path.islink(touch.path))


def _placed(flags: int, outer_place: int) -> int:
    """A write is excused from a listing only as far as both tracers excuse it."""
    if outer_place == UNLISTED:
        return flags
    return flags & ~_PLACE | (outer_place if flags & _PLACE else 0)


def _list_again(recorder: Recorder, folders: Iterable[Touch], began_ns: int) -> None:
    """What others wrote while the subtask ran may have been written after its listing."""
    listed = {folder.path: folder.listed_ns for folder in folders}
    for learned_ns, touch in reversed(recorder.writes) if listed else ():
        if learned_ns < began_ns:
            break
        listed_ns = listed.get(touch.path.rpartition(b"/")[0])
        if listed_ns and touch.written_ns > listed_ns and touch.flags & _PLACE:
            place = recorder.place_in_listing(touch, touch.claimants[-1])
            touch.flags = _placed(touch.flags, place)


def _fold_summary(outer: Trace, inner: Trace, began_ns: int) -> None:
    outer.doubts = inner.doubts | outer.doubts
    for roles, inspected, opened in inner.comparisons:
        # The time of a file that the command had made is no input.
        old = {
            path
            for path in inspected
            if (touch := outer.touches[path]).mode and not 0 < touch.written_ns < began_ns
        }
        outer.comparisons.append(Comparison(roles, old, opened))
    for others, contact in inner.contacts.items():
        outer.add_contact(others, contact)
    outer.relinked |= inner.relinked
    outer.owned |= inner.owned
    outer.senders |= inner.senders
    outer.killed |= inner.killed
    outer.doomed |= inner.doomed
    outer.asked |= inner.asked
    outer.has_asked_width |= inner.has_asked_width
    outer.unaccepted += inner.unaccepted
    outer.spans += inner.spans
