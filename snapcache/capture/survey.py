"""Looks at the disk after a run: what did the command change, and did anyone else interfere?"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from stat import S_IFMT, S_ISDIR, S_ISGID, S_ISLNK, S_ISREG

from snapcache.capture.policy import Policy
from snapcache.named_tuple import NamedTuple
from snapcache.paths import is_within, record_path
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.record import NO_SETGID, WRITABLE
from snapcache.tracing.listings import may_search, read_listing
from snapcache.tracing.trace import (
    BYTES_USED,
    FOREIGN,
    INSPECTED,
    MODE_SET,
    NO_STAMP,
    READS_LISTINGS,
    SEEN,
    STRICT,
    TIMES_SET,
    UNLINKED,
    WRITTEN,
    Stamp,
    Touch,
    Trace,
    stamp_of,
)
from snapcache_store.digest import READ_FLAGS, UNREADABLE, digest_file
from snapcache_store.stat_cache import StatCache

_SECOND_NS = 10**9
# The longest tick of the clock that stamps files. A subtask may start within one.
_TICK_NS = 10**7


class State(NamedTuple):
    """What a run left at a path. Mode 0 is absent."""

    mode: int
    stamp: Stamp


GONE = State(0, NO_STAMP)


def state_of(status: os.stat_result) -> State:
    return State(status.st_mode, stamp_of(status))


class Survey:
    """Fills in the digest of each input, and finds the paths that really changed.

    The command saw the workspace at `workspace`; `view` is where we can read it. Paths under
    `left_out` are neither inputs nor changes. Raises UncacheableError if someone else changed a
    path during the run.
    """

    def __init__(
        self,
        trace: Trace,
        policy: Policy,
        stat_cache: StatCache,
        *,
        workspace: bytes,
        view: bytes,
        started_ns: int,
        left_out: Collection[bytes] = (),
    ) -> None:
        self.trace = trace
        self.policy = policy
        self.workspace = workspace
        self.left_out = left_out
        self._prefix = workspace.rstrip(b"/") + b"/"
        self._view = view
        self._stat_cache = stat_cache
        self._started_ns = started_ns
        kept = policy.select(trace.touches, tuple(path + b"/" for path in left_out))
        # Sorted, so each folder comes before its content.
        self.touches = {path: trace.touches[path] for path in sorted([t.path for t in kept])}
        # What is now at each path that the command changed.
        self.left: dict[bytes, State] = {}
        # Unchanged files that may have gained a hard link.
        self.link_sources: list[bytes] = []
        # By folder: what its mode had to allow, though no change may show that.
        self.folder_needs: dict[bytes, int] = {}
        self._look()

    def source(self, path: bytes) -> bytes:
        if self._view == self.workspace or not (path + b"/").startswith(self._prefix):
            return path
        return self._view + path[len(self.workspace) :]

    def name(self, path: bytes) -> bytes:
        return record_path(path, self.workspace)

    def pieces(self, path: bytes, size: int = 1 << 20) -> Iterator[bytes]:
        """A file's bytes as they are now. None if it is gone or closed to us."""
        try:
            with open(os.open(self.source(path), READ_FLAGS), "rb", buffering=0) as file:
                while piece := file.read(size):
                    yield piece
        except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError):
            return

    def _look(self) -> None:
        self._stat_cache.prefetch(
            path for path, touch in self.touches.items() if S_ISREG(touch.mode)
        )
        written_in = {
            path.rpartition(b"/")[0]
            for path, touch in self.trace.touches.items()
            if touch.flags & WRITTEN
        }
        no_folders: set[bytes] = set()
        for path, touch in self.touches.items():
            try:
                status = (
                    None if path.rpartition(b"/")[0] in no_folders else os.lstat(self.source(path))
                )
            except OSError:
                status = None
            if status is None or not S_ISDIR(status.st_mode):
                no_folders.add(path)
            is_sound = (
                not touch.flags & FOREIGN
                and (self._settle if touch.flags & WRITTEN else self._confirm)(touch, status)
                and (path in no_folders or self._listing_held(touch, status, path in written_in))
            )
            if not is_sound:
                raise UncacheableError(Reason.CHANGED_DURING_RUN, os.fsdecode(self.name(path)))

    def _confirm(self, touch: Touch, status: os.stat_result | None) -> bool:
        """Whether a path that the command only read has stayed as it was."""
        if status is None or S_IFMT(status.st_mode) != S_IFMT(touch.mode):
            return status is None and not touch.mode
        if S_ISLNK(touch.mode) or (S_ISREG(touch.mode) and touch.flags & INSPECTED):
            if not self.trace.is_unchanged(touch, status) or self._was_fresh(touch):
                return False
            if touch.content is None:
                try:
                    touch.content = self._stat_cache.digest(
                        touch.path, status, self.source(touch.path)
                    )
                except PermissionError:
                    touch.content = UNREADABLE
            return touch.content is not None
        if S_ISDIR(touch.mode) and not may_search(self.source(touch.path), status.st_mode):
            touch.flags |= INSPECTED  # another mode might let the command in
        return not touch.flags & INSPECTED or status.st_mode == touch.mode

    def _was_fresh(self, touch: Touch, margin_ns: int = 0) -> bool:
        """Changed since the start, so that a second change might have left the same stamp."""
        stamp = touch.stamp
        changed = stamp.mtime_ns if stamp.inode in self.trace.relinked else stamp.ctime_ns
        # Whole seconds mean a coarse file system, whose clock may lag by two.
        margin_ns += 0 if stamp.ctime_ns % _SECOND_NS else 2 * _SECOND_NS
        return changed + margin_ns >= self._started_ns

    def _settle(self, touch: Touch, status: os.stat_result | None) -> bool:
        """Find what came of the command's attempts to write a path."""
        if S_ISREG(touch.mode) and touch.flags & INSPECTED and self._was_fresh(touch):
            return False
        if not self._is_as_before(touch, status):
            self.left[touch.path] = state_of(status) if status else GONE
        elif status is not None and not S_ISDIR(status.st_mode):
            # The attempt failed or did nothing, and the command may have read the file since.
            touch.flags = touch.flags & ~UNLINKED | SEEN | INSPECTED | STRICT
            if S_ISREG(status.st_mode):
                touch.content = touch.content or self._digest(touch.path)
                if status.st_nlink > 1 and is_within(touch.path, self.workspace):
                    self.link_sources.append(touch.path)
        mode_left = status.st_mode if status else 0
        self._check_visible(touch, mode_left)
        # A replay finds out by itself whether it may make the other changes.
        needs = WRITABLE if touch.path not in self.left or S_ISDIR(touch.mode) else 0
        needs |= NO_SETGID if S_ISDIR(mode_left) else 0
        if needs and (folder := self.touches.get(touch.path.rpartition(b"/")[0])) and folder.mode:
            self._note_needs(folder, needs)
        return True

    def _check_visible(self, touch: Touch, mode_left: int) -> None:
        """A command can write, move or open up what we could not look into."""
        is_closed = any(S_ISDIR(mode) and mode & 0o500 != 0o500 for mode in (touch.mode, mode_left))
        is_kept = touch.flags & BYTES_USED and (touch.path in self.left or touch.flags & MODE_SET)
        if (is_closed and os.geteuid()) or (is_kept and touch.content == UNREADABLE):
            name = os.fsdecode(self.name(touch.path))
            raise UncacheableError(Reason.UNSUPPORTED_CHANGE, f"the unreadable {name}")

    def _note_needs(self, folder: Touch, needs: int) -> None:
        """If its mode does not meet them, the mode itself is an input."""
        known = self.folder_needs.get(folder.path, 0)
        needs &= ~known
        self.folder_needs[folder.path] = known | needs
        if (needs & NO_SETGID and folder.mode & S_ISGID) or (
            needs & WRITABLE and not os.access(self.source(folder.path), os.W_OK)
        ):
            folder.flags |= INSPECTED

    def _is_as_before(self, touch: Touch, status: os.stat_result | None) -> bool:
        if status is None or status.st_mode != touch.mode:
            return status is None and not touch.mode
        stamp = stamp_of(status)
        if S_ISDIR(touch.mode):
            return not touch.flags & TIMES_SET or stamp.mtime_ns == touch.stamp.mtime_ns
        if stamp.size != touch.stamp.size or stamp.mtime_ns != touch.stamp.mtime_ns:
            return False
        # A new link, or an overlay's copy-up, moves the ctime of an unchanged file. On tmpfs, a
        # write through a memory map moves nothing.
        if S_ISREG(touch.mode) and touch.content and not touch.flags & UNLINKED:
            return touch.content == self._digest(touch.path)
        return stamp.ctime_ns == touch.stamp.ctime_ns

    def _digest(self, path: bytes) -> bytes:
        try:
            return digest_file(self.source(path))
        except PermissionError:
            return UNREADABLE

    def _listing_held(self, touch: Touch, status: os.stat_result | None, has_writes: bool) -> bool:
        if touch.listing is None or status is None or self.lists_only_for_settings(touch):
            return True
        if (
            status.st_mtime_ns == touch.stamp.mtime_ns
            and not has_writes
            and not self._was_fresh(touch, _TICK_NS)
        ):
            return True
        roles, before = touch.listing
        after = read_listing(self.source(touch.path))
        uncounted = self.policy.uncounted_names(touch.path, roles, before + after)
        prefix = touch.path.rstrip(b"/") + b"/"
        for entry in set(before) ^ set(after):
            child = self.trace.touches.get(prefix + entry[1:])
            if entry[1:] not in uncounted and not (child and child.flags & WRITTEN):
                return False
        # With equal entries, a moved mtime means that someone added a name and took it away.
        if has_writes or touch.flags & WRITTEN or status.st_mtime_ns == touch.stamp.mtime_ns:
            return True
        return self._may_have_been_copied_up(touch.path)

    def _may_have_been_copied_up(self, folder: bytes) -> bool:
        """Overlayfs restores a folder's mtime after each copy-up into it, and two can race."""
        from snapcache.host.kernel import is_on_overlay

        return is_on_overlay(self.source(folder)) and any(
            touch.flags & WRITTEN and is_within(path, folder)
            for path, touch in self.trace.touches.items()
        )

    def lists_only_for_settings(self, touch: Touch) -> bool:
        return (
            touch.listing is not None
            and not touch.listing.roles & READS_LISTINGS
            and touch.path != self.workspace
            and is_within(self.workspace, touch.path)
        )
