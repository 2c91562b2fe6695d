"""Brings a backend's differences to the workspace, and never overwrites a newer edit."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from stat import S_IFMT, S_IMODE, S_ISDIR, S_ISREG

from snapcache.backends.baseline import NOTHING, Baseline, base_at
from snapcache.backends.contract import Difference
from snapcache.backends.host_edits import HostEdits
from snapcache.backends.sameness import has_same_content, is_same
from snapcache.errors import UnsettledError
from snapcache.named_tuple import NamedTuple
from snapcache.paths import some_paths, within_any
from snapcache.places import Places
from snapcache.writing.attributes import can_hold, read_attributes, user_attributes
from snapcache.writing.conflict_names import CONFLICT_SUFFIX, conflict_names
from snapcache.writing.entries import Loans, Readable, copy_entry, describe_like, is_folder
from snapcache.writing.errors import ChangedMeanwhileError
from snapcache.writing.transaction import Transaction

_ATTEMPTS = 3


class ConflictError(UnsettledError):
    def __init__(self, paths: Sequence[bytes]) -> None:
        shown = ", ".join(map(os.fsdecode, paths[:5])) + (", ..." if len(paths) > 5 else "")
        super().__init__(
            f"both the command and something else changed {shown}; yours is kept, and the "
            f"command's version, if any, is beside it as *{CONFLICT_SUFFIX.decode()}",
            list(paths),
        )


def write_back(
    differences: Sequence[Difference],
    baseline: Baseline,
    places: Places,
    warn: Callable[[str], None],
    *,
    fork_lasts: bool = False,
) -> None:
    """Raises WriteError, or ConflictError once all else is applied.

    The baseline must have noted the differences. If the fork lasts, it learns what was applied.
    """
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            with Transaction(places, baseline.workspace, warn) as transaction, Loans() as lent:
                writer = _Writer(transaction, baseline)
                conflicts = writer.plan(_with_statuses(differences, lent))
                stripped = transaction.commit() + writer.stripped
                if fork_lasts:
                    with suppress(OSError):
                        baseline.agree(d for d in differences if not within_any(d[0], conflicts))
                    baseline.save()
            break
        except ChangedMeanwhileError:
            if not attempts_left:
                raise
    if stripped:
        warn(f"the workspace refused an extended attribute of {some_paths(sorted(stripped))}")
    if conflicts:
        raise ConflictError(sorted(conflicts))


class _Source(NamedTuple):
    """The fork's version of `path`, which can be read at `place`."""

    path: bytes
    place: bytes
    status: os.stat_result


# What is staged under one name. Each source comes with the rest of its path, from there on.
_Parcel = list[tuple[bytes, _Source]]


def _with_statuses(differences: Sequence[Difference], lent: Loans) -> dict[bytes, _Source | None]:
    changes: dict[bytes, _Source | None] = {}
    for path, place in differences:
        changes[path] = source = _Source(path, place, os.lstat(place)) if place else None
        if source and S_ISDIR(source.status.st_mode):
            lent.add(source.place)
    return changes


class _Writer:
    """Decides about each change, tells the transaction, and makes what that stages."""

    def __init__(self, transaction: Transaction, baseline: Baseline) -> None:
        self._transaction = transaction
        self._baseline = baseline
        self._root = baseline.workspace + b"/"
        self._find = HostEdits(baseline.workspace, {}).find
        self._changes: dict[bytes, _Source | None] = {}
        self._conflicts: set[bytes] = set()
        # Paths of the workspace that may go, folders with all that they hold.
        self._removable: dict[bytes, os.stat_result] = {}
        # For each folder that is staged: its parcel, and the rest of its path.
        self._staged: dict[bytes, tuple[_Parcel, bytes]] = {}
        self._diverted: list[_Parcel] = []
        # Where the first of each of the fork's files with several names is, or will be staged.
        self._twins: dict[tuple[int, int], bytes] = {}
        self._is_twin_staged: set[tuple[int, int]] = set()
        # The size and mtime of each file that may go. A move keeps both.
        self._displaced: set[tuple[int, int]] = set()
        self.stripped: list[bytes] = []

    def plan(self, changes: dict[bytes, _Source | None]) -> set[bytes]:
        """Returns the paths that are in conflict."""
        self._changes = changes = self._without_idle(changes)
        for path, source in reversed(changes.items()):
            found = self._find(path)
            is_other_kind = source and found and S_IFMT(found.st_mode ^ source.status.st_mode)
            if found and (source is None or is_other_kind):
                if self._may_remove(path, found):
                    self._removable[path] = found
                else:
                    self._conflicts.add(path)
        for path, source in changes.items():
            if source:
                self._bring(source)
            elif path in self._removable and os.path.dirname(path) not in self._removable:
                self._transaction.remove(path, self._removable[path])
        for path, found in self._removable.items():
            self._transaction.expect(path, found)
        displaced = filter(None, map(self._find, changes))
        self._displaced = {(found.st_size, found.st_mtime_ns) for found in displaced}
        for parcel in self._diverted:
            self._put_beside(parcel)
        return self._conflicts

    def _without_idle(self, changes: dict[bytes, _Source | None]) -> dict[bytes, _Source | None]:
        """Where the fork has only what it began with, the workspace's own change stands."""
        real, needed = {}, set()
        for path, source in reversed(changes.items()):
            base, found = self._baseline.get(path), self._find(path)
            if source is None:
                is_idle = base == NOTHING
            elif S_ISDIR(source.status.st_mode):
                was_folder = base is not None and (base.mode < 0 or S_ISDIR(base.mode))
                is_lost = was_folder and self._baseline.is_edited(path, found)
                is_idle = is_lost and not is_folder(found) and path not in needed
            else:
                is_idle = (
                    base is not None
                    and base.mode == source.status.st_mode
                    and base.equals(base_at(source.place))
                    and self._baseline.is_edited(path, found)
                )
            if not is_idle:
                real[path] = source
                needed.add(os.path.dirname(path) if source else b"")
        return dict(reversed(real.items()))

    def _may_remove(self, path: bytes, found: os.stat_result) -> bool:
        if self._baseline.is_edited(path, found):
            return False
        names = os.listdir(self._root + path) if S_ISDIR(found.st_mode) else ()
        return all(path + b"/" + name in self._removable for name in names)

    def _bring(self, source: _Source) -> None:
        path, found = source.path, self._find(source.path)
        parcel, rest = self._staged.get(os.path.dirname(path), ([], b""))
        is_file = not S_ISDIR(source.status.st_mode)
        is_contested = path in self._conflicts or (
            is_file and self._baseline.is_edited(path, found)
        )
        if parcel:
            name = path
            if is_contested and parcel[0][1].path not in self._conflicts:
                self._conflicts.add(path)
                name = next(name for name in conflict_names(path) if name not in self._changes)
            self._pack(parcel, rest + b"/" + os.path.basename(name), source)
        elif is_contested:
            if not (found and is_file and is_same(source.place, self._root + path)):
                self._conflicts.add(path)
                self._diverted.append(self._pack(parcel, b"", source))
        elif found and path not in self._removable:
            (self._renew_file if is_file else self._renew_folder)(source, found)
        else:
            self._transaction.put(path, found, partial(self._make, self._pack(parcel, b"", source)))

    def _pack(self, parcel: _Parcel, rest: bytes, source: _Source) -> _Parcel:
        parcel.append((rest, source))
        if S_ISDIR(source.status.st_mode):
            self._staged[source.path] = parcel, rest
        elif source.status.st_nlink > 1 and _inode(source) not in self._twins:
            self._is_twin_staged.add(_inode(source))
        return parcel

    def _renew_folder(self, source: _Source, found: os.stat_result) -> None:
        base, mode = self._baseline.get(source.path), source.status.st_mode
        known = base.attributes if base else {}
        attributes = dict(user_attributes(source.place).items() - known.items())
        has_new_mode = mode != found.st_mode and (base is None or mode != base.mode)
        if has_new_mode or attributes:
            new_mode = S_IMODE(mode) if has_new_mode else None
            self._transaction.adjust(source.path, found, mode=new_mode, attributes=attributes)

    def _renew_file(self, source: _Source, found: os.stat_result) -> None:
        """The workspace has a file of the same kind, and has not edited it."""
        path, target, inode = source.path, self._root + source.path, _inode(source)
        twin = self._twins.get(inode)
        if twin and os.path.samestat(os.lstat(twin), found):
            return
        if not twin and inode not in self._is_twin_staged:
            is_in_place = path in self._baseline.in_place and S_ISREG(found.st_mode)
            is_adjusted = self._adjust_file(source, found, is_in_place or found.st_nlink == 1)
            if is_adjusted or is_in_place:
                if source.status.st_nlink > 1:
                    self._twins[inode] = target
                if not is_adjusted:
                    self._transaction.overwrite(path, found, partial(self._copy, source))
                return
        self._transaction.put(path, found, partial(self._make, self._pack([], b"", source)))

    def _adjust_file(self, source: _Source, found: os.stat_result, may_change: bool) -> bool:
        """Whether it needs no more than that. A file that is opened for writing is copied up."""
        target, status = self._root + source.path, source.status
        if not has_same_content(source.place, target):
            return False
        if read_attributes(source.place) != read_attributes(target):
            return False
        base = self._baseline.get(source.path)
        is_touched = status.st_mtime_ns not in (found.st_mtime_ns, base and base.mtime_ns)
        if status.st_mode == found.st_mode and not is_touched:
            return True
        if may_change:
            mtime_ns = status.st_mtime_ns if is_touched else None
            self._transaction.adjust(
                source.path, found, mode=S_IMODE(status.st_mode), mtime_ns=mtime_ns
            )
        return may_change

    def _put_beside(self, parcel: _Parcel) -> None:
        """Unless an earlier try has left the same there."""
        for name in conflict_names(parcel[0][1].path):
            if name in self._changes:
                continue
            if self._find(name) is None:
                self._changes[name] = None
                self._transaction.put(name, None, partial(self._make, parcel))
                return
            if all(is_same(source.place, self._root + name + rest) for rest, source in parcel):
                return

    def _make(self, parcel: _Parcel, top: bytes) -> None:
        for rest, source in parcel:
            self._transaction.check_signals()
            is_shared = source.status.st_nlink > 1 and not within_any(source.path, self._conflicts)
            if S_ISDIR(source.status.st_mode):
                os.mkdir(top + rest, 0o700)
            elif is_shared and (twin := self._twins.get(_inode(source))):
                os.link(twin, top + rest, follow_symlinks=False)
            else:
                self._copy(source, top + rest)
                if is_shared:
                    self._twins[_inode(source)] = top + rest
        for rest, (path, place, status) in reversed(parcel):
            if S_ISDIR(status.st_mode) and describe_like(
                top + rest, status, read_attributes(place)
            ):
                self.stripped.append(path)

    def _copy(self, source: _Source, target: bytes) -> None:
        path, place, status = source
        own = read_attributes(self._root + path) if self._find(path) else {}
        with Readable(place):
            # The fork's copy lacks those that its file system can't hold.
            unheld = {name: value for name, value in own.items() if not can_hold(place, name)}
            if copy_entry(place, status, target, unheld):
                self.stripped.append(path)
        if S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns) in self._displaced:
            self._transaction.note_moved(target)


def _inode(source: _Source) -> tuple[int, int]:
    return source.status.st_dev, source.status.st_ino
