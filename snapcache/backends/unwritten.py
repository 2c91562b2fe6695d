"""Keeps the changes of a command that has no named fork, until they are in the workspace.

Where the data folder is fit for it, the command works there from the start, in a folder that is
laid out like a named fork's. When it ends, one rename makes that a fork, and a finished write-back
removes it. So a failure or a kill leaves something that `snapcache forks apply` can finish.

Otherwise the command works in scratch space, and its changes are copied out only after a failure.
"""

from __future__ import annotations

import marshal
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from stat import S_ISDIR

from snapcache.backends.baseline import Baseline
from snapcache.backends.canary import Canary, ScratchChangedError
from snapcache.backends.contract import Backend, Difference
from snapcache.backends.stack import Stack
from snapcache.errors import SnapcacheError, UnsettledError, cause_of
from snapcache.host.clock import file_clock_after
from snapcache.paths import is_within, within_any
from snapcache.places import Places
from snapcache.writing.entries import Loans, copy_entry, describe_like
from snapcache.writing.errors import WriteError
from snapcache.writing.held_signals import HeldSignals
from snapcache_store import locks
from snapcache_store.files import make_folders, remove_tree, write_atomically
from snapcache_store.packing import pack

STATE, LISTING = b"/state", b"/folders"
_PENDING_STATE = b"/state.pending"
# With less, the command could run out of room where the plain one would not.
_ROOM = 1 << 30


class Unwritten:
    """`home` is for the backend, and may be empty. Changes in `outputs` are not written back."""

    def __init__(
        self,
        places: Places,
        backend: str,
        beneath: Stack,
        scratch_parents: Sequence[bytes],
        *,
        listing: Mapping[bytes, int] = {},
        outputs: Collection[bytes] = (),
    ) -> None:
        self.name = "unwritten-" + os.urandom(4).hex()
        self.since_ns = since_ns = file_clock_after(time.time_ns())
        self._path = places.named_forks + b"/" + self.name.encode()
        self._spare_parents = [
            parent
            for parent in dict.fromkeys((*scratch_parents[1:], b"/dev/shm"))
            if not is_within(parent, beneath.base)
        ]
        self.outputs = outputs
        # Given the differences and a folder that they are copied out to, adds git's part.
        self.save_gits: Callable[[Sequence[Difference], bytes], None] = lambda *_: None
        self._lock: int | None = None
        self._state = {
            "workspace": beneath.base,
            "backend": backend,
            "setup": (),
            "snapshot": None,
            "created": time.time(),
            "base": None,
            "layers": (),
            "records": (),
            "since_ns": since_ns,
            "unwritten": {
                "layers": [(layer.folder, list(layer.removed)) for layer in beneath.layers],
                "hidden": list(beneath.hidden),
                "outputs": list(outputs),
            },
        }
        self.home = b""
        if not is_within(self._path, beneath.base):
            with suppress(OSError):
                self._make_home(backend, listing)
        self.baseline = Baseline(beneath, lambda _: since_ns, lambda: listing, self.home)

    def begin(self, backend: Backend) -> None:
        """Call before the command."""
        if (sources := backend.sources()) is not None:
            self.baseline.note_copy(sources)
            self.baseline.save()

    def keep(self) -> None:
        """Call as soon as the command has ended."""
        if self.home:
            # If it fails, `writing` tries again when that matters.
            with suppress(OSError):
                os.rename(self.home + _PENDING_STATE, self.home + STATE)

    @contextmanager
    def writing(self, backend: Backend) -> Iterator[list[Difference]]:
        """Gives the differences. If the block fails, the error says where the changes are."""
        differences: list[Difference] = []
        with HeldSignals():
            try:
                differences += backend.differences()
                self.baseline.note(d for d in differences if not within_any(d[0], self.outputs))
                self.baseline.save()
                yield differences
            except (UnsettledError, ScratchChangedError):
                self._drop()
                raise
            except (SnapcacheError, OSError) as error:
                raise self._with_remedy(error, differences) from error
            self._drop()

    def close(self) -> None:
        """Call after the backend is closed."""
        if self._lock is not None:
            if not os.path.exists(self._path + STATE):
                with suppress(OSError):
                    remove_tree(self._path)
            os.close(self._lock)
            self._lock = None

    def _make_home(self, backend: str, listing: Mapping[bytes, int]) -> None:
        forks = os.path.dirname(self._path)
        make_folders(forks, sync=False)
        remove_abandoned_homes(forks)
        disk = os.statvfs(forks)
        if disk.f_bavail * disk.f_frsize < _ROOM or (
            backend == "overlay" and not _can_be_upper(forks)
        ):
            return
        os.mkdir(self._path, 0o700)
        self._lock = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        locks.acquire(self._lock, exclusive=True)
        # Taken for abandoned, it may have gone before it was locked. These then fail.
        for name, value in ((LISTING, listing), (_PENDING_STATE, self._state)):
            with open(self._path + name, "xb") as file:
                file.write(pack(value))
        self.home = self._path

    def _drop(self) -> None:
        if self.home:
            # If it stays, it has no changes, and a later command removes it.
            with suppress(OSError):
                os.unlink(self.home + STATE)

    def _with_remedy(self, error: Exception, differences: Sequence[Difference]) -> SnapcacheError:
        self.keep()
        is_kept = os.path.exists(self._path + STATE)
        folder = b"" if is_kept else self._rescue(differences)
        if is_kept or os.path.exists(self._path + STATE):
            return kept_in_fork(error, self.name)
        whereabouts = "there was no room to keep the changes"
        if folder:
            whereabouts = f"the changed files are in {os.fsdecode(folder)}/copy"
        return _advising(error, whereabouts, "run the command again")

    def _rescue(self, differences: Sequence[Difference]) -> bytes:
        """Copies them to the first place that has room, and returns that folder, or nothing."""
        name = b"/snapcache-" + self.name.encode()
        spares = [parent + name for parent in self._spare_parents]
        for folder in [*([] if self.home else [self._path]), *spares] if differences else ():
            try:
                make_folders(os.path.dirname(folder), sync=False)
                os.makedirs(folder, 0o700, exist_ok=folder == self._path)
                self._save_as_copy(differences, folder)
            except OSError:
                with suppress(OSError):
                    remove_tree(folder)
                continue
            if folder != self._path:
                with suppress(OSError):
                    make_folders(os.path.dirname(self._path), sync=False)
                    os.symlink(folder, self._path)
            return folder
        return b""

    def _save_as_copy(self, differences: Sequence[Difference], home: bytes) -> None:
        """A copy of only the changed paths. Its survey names only the deleted ones."""
        Canary(home)
        top = home + b"/copy/" + os.path.basename(self.baseline.workspace)
        os.makedirs(top)
        self.save_gits(differences, home)
        plain = [(path, place) for path, place in differences if not self._is_gits(path)]
        with Loans() as lent:
            folders = []
            twins: dict[int, bytes] = {}
            for path, source in plain:
                if source and path != b".":
                    status, target = os.lstat(source), top + b"/" + path
                    lent.add(source)
                    if S_ISDIR(status.st_mode):
                        os.mkdir(target, 0o700)
                        folders.append((target, status))
                    elif status.st_ino in twins:
                        os.link(twins[status.st_ino], target, follow_symlinks=False)
                    else:
                        copy_entry(source, status, target)
                        twins[status.st_ino] = target
        for target, status in reversed(folders):
            describe_like(target, status, {})
        deleted = {path: 0 for path, source in plain if source is None}
        write_atomically(home + b"/survey", marshal.dumps(deleted), sync=False)
        self.baseline.move_to(home)
        write_atomically(home + STATE, pack({**self._state, "backend": "copy"}), sync=False)

    def _is_gits(self, path: bytes) -> bool:
        top, mark, _ = (b"/" + path + b"/").partition(b"/.git/")
        return bool(mark) and os.path.isdir(self.baseline.workspace + top + b"/.git")


def kept_in_fork(error: Exception, name: str) -> SnapcacheError:
    remedy = f"run `snapcache forks apply {name}`"
    return _advising(error, f"the changes are kept in fork `{name}`", remedy)


def unwritten_names(forks: bytes) -> list[str]:
    """Of those that are kept, under way or abandoned."""
    try:
        return sorted(name.decode() for name in os.listdir(forks) if _is_unwritten(name))
    except OSError:
        return []


def _is_unwritten(name: bytes) -> bool:
    """Without `re`, whose import would add a tenth to a warm fork."""
    prefix, _, digits = name.partition(b"-")
    return prefix == b"unwritten" and len(digits) == 8 and not digits.strip(b"0123456789abcdef")


def remove_abandoned_homes(forks: bytes) -> None:
    """Those of commands that were killed before they ended."""
    for name in unwritten_names(forks):
        home = forks + b"/" + name.encode()
        with suppress(OSError):
            lock = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if locks.try_acquire(lock, exclusive=True) and STATE[1:] not in os.listdir(home):
                    remove_tree(home)
            finally:
                os.close(lock)


def _advising(error: Exception, whereabouts: str, remedy: str) -> SnapcacheError:
    if isinstance(error, OSError):
        error = WriteError(cause_of(error))
    if isinstance(error, WriteError):
        return error.advising("to the workspace", remedy, whereabouts)
    return SnapcacheError(f"{error}; {whereabouts}; when that is mended, {remedy}")


def _can_be_upper(folder: bytes) -> bool:
    if sys.platform != "linux":
        return False
    from snapcache.host.kernel import UPPER_FILE_SYSTEMS, file_system_of

    return file_system_of(folder) in UPPER_FILE_SYSTEMS
