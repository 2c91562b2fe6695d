"""Turns what a run left in the workspace into a record's changes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from snapcache.backends.contract import Backend
from snapcache.capture.survey import GONE, State, Survey, state_of
from snapcache.capture.tools.catalog import gathered
from snapcache.reasons import Reason, UncacheableError
from snapcache.records import record as kinds
from snapcache.records.record import Change, is_safe_change
from snapcache.tracing import trace
from snapcache.tracing.attributes import attributes_of, has_attributes
from snapcache.tracing.trace import UNLINKED, Touch, stamp_of
from snapcache_store.writer import BlobWriter

_INDEX_FILES = (b"index", b"index.lock")


def check_changes(survey: Survey, environment: Mapping[bytes, bytes]) -> None:
    """Raises UncacheableError if the run left something that a replay must not, or can't, redo."""
    for path in survey.left:
        name = survey.name(path)
        touch = survey.touches[path]
        if _is_index_refresh(touch):
            continue
        if name[:1] == b"/":
            from snapcache.capture.outside_writes import advice_for

            raise UncacheableError(Reason.WROTE_OUTSIDE, advice_for(path, survey, environment))
        if b"/.git/" in b"/%s/" % name:
            raise UncacheableError(Reason.WROTE_GIT, os.fsdecode(name))
        is_tools = touch.roles & (trace.BUILDER | trace.COMPILES_C)
        if is_tools and survey.left[path].mode and path.endswith(gathered("time_holders")):
            raise UncacheableError(Reason.KEEPS_TIMES, os.fsdecode(name))
        was_moved = touch.flags & trace.ALTERED and touch.flags & UNLINKED
        if was_moved and S_ISREG(touch.mode) and touch.stamp.links > 1:
            raise _unsupported("the hard links of", name)
    for path, touch in survey.touches.items():
        if touch.flags & trace.BUSY:
            raise UncacheableError(Reason.LOCK_BUSY, os.fsdecode(survey.name(path)))
        source = survey.source(path)
        if (
            touch.flags & trace.ATTRIBUTES_SET
            and os.path.lexists(source)
            and has_attributes(source)
        ):
            raise UncacheableError(Reason.UNSUPPORTED_CHANGE, attributes_of(survey.name(path)))


def store_changes(survey: Survey, backend: Backend, writer: BlobWriter) -> list[Change]:
    """Stores each written file, and returns the changes in the order of replay."""
    deletions: list[Change] = []
    folders: list[Change] = []
    links: list[Change] = []
    files = []
    for touch, state in _left_in_workspace(survey):
        mode, stamp = state
        name = survey.name(touch.path)
        if not mode:
            deletions.append(Change(name, kinds.DELETE))
        elif S_ISDIR(mode):
            folders.append(Change(name, kinds.MAKE_FOLDER, S_IMODE(mode)))
        elif S_ISLNK(mode):
            links.append(Change(name, kinds.MAKE_LINK, 0, os.readlink(survey.source(touch.path))))
        elif S_ISREG(mode):
            files.append((stamp.mtime_ns, not _is_in_place(touch), name, touch, state))
        else:
            raise _unsupported("the socket, pipe or device", name)

    changes = sorted(deletions, reverse=True) + sorted(folders)
    inode_of = _inode_finder(backend)
    first_links = {inode_of(name): name for name in map(survey.name, survey.link_sources)}
    # Oldest first, and freed on the way: there may be hundreds of thousands.
    files.sort(reverse=True)
    while files:
        _, is_new, name, touch, state = files.pop()
        inode = inode_of(name) if state.stamp.links > 1 else 0
        if is_new and inode in first_links:
            changes.append(Change(name, kinds.HARD_LINK, 0, first_links[inode]))
            continue
        if inode:
            first_links[inode] = name
        changes.append(_store_file(name, touch, state, survey, writer))
    changes += links
    for change in changes:
        if not is_safe_change(change):
            raise _unsupported("the setuid bit, or the place, of", change.path)
    return changes


def _left_in_workspace(survey: Survey) -> Iterator[tuple[Touch, State]]:
    for path, state in survey.left.items():
        if not _is_index_refresh(survey.touches[path]):
            yield survey.touches[path], state
    for output in survey.left_out:
        yield from _scan(output, survey)


def _inode_finder(backend: Backend) -> Callable[[bytes], int]:
    """An overlay may show two numbers for one file. Its upper layer has the real one."""
    sources: dict[bytes, bytes | None] = {}

    def inode_of(name: bytes) -> int:
        if not sources:
            sources.update([(b"", None), *backend.differences()])
        return os.lstat(sources.get(name) or backend.view + b"/" + name).st_ino

    return inode_of


def is_written_in_place(touch: Touch) -> bool:
    return bool(touch.flags & trace.WRITTEN) and _is_in_place(touch)


def _is_in_place(touch: Touch) -> bool:
    return not touch.flags & UNLINKED and (
        S_ISREG(touch.mode) or bool(touch.flags & trace.TRUNCATED)
    )


def _store_file(
    name: bytes, touch: Touch, state: State, survey: Survey, writer: BlobWriter
) -> Change:
    source, mode = survey.source(touch.path), S_IMODE(state.mode)
    size = state.stamp.size
    try:
        digest, after = writer.add_file(source, size)
        is_whole = stamp_of(after) == state.stamp
    except PermissionError as error:
        if error.filename != source:
            raise
        raise _unsupported("the unreadable file", name) from error
    except FileNotFoundError:
        is_whole = False
    if not is_whole:
        raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(name))
    if not _is_in_place(touch):
        action = kinds.WRITE
    elif (digest, state.stamp.mtime_ns) == (touch.content, touch.stamp.mtime_ns):
        action = kinds.SET_MODE
    elif touch.flags & trace.TRUNCATED and not touch.flags & trace.MODE_SET:
        action = kinds.OVERWRITE
        if touch.mode and not touch.flags & trace.INSPECTED:
            mode = touch.creation_mode
    else:
        action = kinds.REWRITE
    return Change(name, action, mode, digest, size)


def _scan(path: bytes, survey: Survey) -> Iterator[tuple[Touch, State]]:
    """All of a declared output, as if the command had made it from nothing."""
    try:
        status = os.lstat(survey.source(path))
    except (FileNotFoundError, NotADirectoryError):
        yield Touch(path), GONE
        return
    yield Touch(path), state_of(status)
    if S_ISDIR(status.st_mode):
        for name in os.listdir(survey.source(path)):
            yield from _scan(path + b"/" + name, survey)


def _is_index_refresh(touch: Touch) -> bool:
    folder, _, name = touch.path.rpartition(b"/")
    return (
        name in _INDEX_FILES
        and b"/.git/" in folder + b"/"
        and not touch.roles & trace.CHANGES_INDEX
    )


def _unsupported(what: str, name: bytes) -> UncacheableError:
    return UncacheableError(Reason.UNSUPPORTED_CHANGE, f"{what} {os.fsdecode(name)}")
