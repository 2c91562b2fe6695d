"""Unpacks a tree once into a layer, checks it, and keeps gc off it while it is in use."""

from __future__ import annotations

import fcntl
import os

from snapcache.errors import SnapcacheError
from snapcache.forks.setup.layer_list import distrust, is_as_listed, write_list
from snapcache_store.errors import DamagedError, is_full_disk
from snapcache_store.files import (
    inherit_owner,
    make_folders,
    open_own,
    partial_name,
    read_or_empty,
    remove_tree,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.backends.scratch import Scratch
    from snapcache.engine.events import Events
    from snapcache.records.task import Task
    from snapcache_store.digest import Digest
    from snapcache_store.store import Store

# How closely a layer is checked: the stats of some paths, the stats of all, or every byte.
SAMPLE, STATS, BYTES = range(3)


class Layers:
    """Those that one fork uses. They stay until `close`."""

    def __init__(self, task: Task, events: Events) -> None:
        self._task = task
        self._events = events
        self._locks: dict[bytes, int] = {}
        self._scratches: list[Scratch] = []
        # Those whose bytes we have not read: each with its tree, and whether its store is durable.
        self._unproven: dict[bytes, tuple[Digest, bool]] = {}
        self._damaged: set[bytes] = set()
        # Raise it before `hold` if the layers will be copied, which takes linear time anyway.
        self.scrutiny = SAMPLE
        # Whether the cache has grown.
        self.has_unpacked = False

    def hold(self, store: Store, tree: Digest) -> bytes:
        """The layer's folder. Raises StoreError if the tree is needed and can't be read.

        The store must have been open since the tree was found in it: only that keeps gc away.
        """
        folder = self._task.places.layers + b"/" + tree.hex().encode()
        # Layers are not synced, so a crash may cut their files short.
        is_of_this_boot = _note_use(folder)
        if (
            self.scrutiny < BYTES
            and self._lock(folder)
            and is_as_listed(folder, whole=self.scrutiny == STATS or not is_of_this_boot)
        ):
            self._unproven[folder] = tree, store.blobs.durable
            if not is_of_this_boot:
                _mark_checked(folder)
            return folder
        try:
            self._make_sound(store, tree, folder)
        except OSError as error:
            # A full or read-only cache still gives hits.
            self._task.places.is_cache_full |= is_full_disk(error)
            return self.make_private(lambda private: self._unpack(store, tree, private))
        return folder

    def prove(self) -> None:
        """Check every byte of those that are held, before something lasting is made of them.

        One that is damaged is unpacked again in its place, so call this before they are mounted.
        Raises SnapcacheError if it can't be, and StoreError if its store can't be opened.
        """
        places = self._task.places
        for folder, (tree, is_durable) in list(self._unproven.items()):
            with places.open_data() if is_durable else places.open_cache() as store:
                try:
                    self._make_sound(store, tree, folder)
                except (DamagedError, OSError) as error:
                    # gc may have evicted the tree since, and then only the stats are left to go by.
                    if folder in self._damaged or not is_as_listed(folder, whole=True):
                        raise SnapcacheError(
                            f"the layer {os.fsdecode(folder)} is damaged, and can't be unpacked "
                            f"again ({error}); run `snapcache fsck --repair`"
                        ) from error

    def warn_of_damage(self) -> None:
        """For when a command has failed, perhaps for damage that the sample missed."""
        for folder in self._unproven:
            if not is_as_listed(folder, whole=True):
                distrust(folder)
                self._events.warn(
                    "something has altered an unpacked layer in the cache, which may be why the "
                    "command failed; run it again, and the layer will be mended"
                )

    def make_private(self, fill: Callable[[bytes], object]) -> bytes:
        """A layer that only this fork will use. `fill` makes it, at the path that it is given."""
        from snapcache.backends.scratch import Scratch

        places = self._task.places
        while True:
            self._scratches.append(Scratch(self._task.scratch_parents, self._task.workspace))
            folder = self._scratches[-1].path + b"/layer"
            try:
                fill(folder)
            except OSError as error:
                self._scratches.pop().close()
                if not is_full_disk(error) or places.is_cache_full:
                    raise
                places.is_cache_full = True
            else:
                return folder

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.popitem()[1])
        while self._scratches:
            self._scratches.pop().close()

    def _lock(self, folder: bytes) -> bool:
        try:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return False
        fcntl.flock(lock, fcntl.LOCK_SH)
        if folder in self._locks:
            os.close(self._locks[folder])
        self._locks[folder] = lock
        try:
            # gc may have moved it away while we waited.
            return os.path.samestat(os.fstat(lock), os.stat(folder))
        except FileNotFoundError:
            return False

    def _make_sound(self, store: Store, tree: Digest, folder: bytes) -> None:
        from snapcache.forks.setup.work_lock import LAYERS, WorkLock
        from snapcache_store.comparison import first_difference

        places = self._task.places
        make_folders(places.layers, sync=False)
        with WorkLock(places, LAYERS, tree):
            if not self._lock(folder):
                self._replace(store, tree, folder)
            else:
                with self._events.progress("checking a layer") as advance:
                    fault = first_difference(store.blobs, tree, folder, advance)
                if fault:
                    self._mend(store, tree, folder, fault)
            if not is_as_listed(folder, whole=True):
                write_list(folder)
            _mark_checked(folder)
        self._unproven.pop(folder, None)

    def _mend(self, store: Store, tree: Digest, folder: bytes, fault: str) -> None:
        self._damaged.add(folder)
        distrust(folder)
        try:
            self._replace(store, tree, folder)
        except DamagedError as error:
            raise type(error)(f"in an unpacked layer {fault}, and {error}") from error
        self._events.warn(f"an unpacked layer was damaged ({fault}), and has been mended")

    def _replace(self, store: Store, tree: Digest, folder: bytes) -> None:
        """The old one goes last: it may hold the only sound copy of a damaged blob."""
        new, old = partial_name(folder), partial_name(folder)
        try:
            self._unpack(store, tree, new)
            inherit_owner(new)
            self._lock(new)
            if os.path.lexists(folder):
                os.rename(folder, old)
            os.rename(new, folder)
        finally:
            remove_tree(new)
        old_lock = self._locks.get(folder)
        self._locks[folder] = self._locks.pop(new)
        if old_lock is not None:
            from snapcache_store.locks import try_acquire

            is_idle = try_acquire(old_lock, exclusive=True)
            os.close(old_lock)
            if not is_idle:
                return  # gc clears it once the forks that have it mounted have ended
        remove_tree(old)

    def _unpack(self, store: Store, tree: Digest, folder: bytes) -> None:
        from snapcache_store.unpacking import restore_tree

        os.mkdir(folder, 0o755)
        self.has_unpacked = True
        with self._events.progress("unpacking a snapshot") as advance:
            restore_tree(store, tree, folder, progress=advance)


def _note_use(folder: bytes) -> bool:
    """Returns whether it has been checked since the host started."""
    try:
        with open(folder + b".used", "rb", buffering=0) as mark:
            if mark.read() != _boot_id():
                return False
    except OSError:
        return False
    try:
        os.utime(folder + b".used")
    except OSError:
        pass
    return True


def _mark_checked(folder: bytes) -> None:
    try:
        with open(open_own(folder + b".used", os.O_WRONLY | os.O_TRUNC), "wb") as mark:
            mark.write(_boot_id())
    except OSError:
        pass  # it will be checked again


def _boot_id() -> bytes:
    return read_or_empty("/proc/sys/kernel/random/boot_id") or b"unknown"
