"""Unpacks a tree once into a layer, and keeps gc off it while it is in use."""

from __future__ import annotations

import fcntl
import os

from snapcache_store.files import partial_name, remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.backends.scratch import Scratch
    from snapcache.engine.events import Events
    from snapcache.records.task import Task
    from snapcache_store.digest import Digest
    from snapcache_store.store import Store


class Layers:
    """Those that one fork uses. They stay until `close`."""

    def __init__(self, task: Task, events: Events) -> None:
        self._task = task
        self._events = events
        self._locks: list[int] = []
        self._scratches: list[Scratch] = []
        # Whether the cache has grown.
        self.has_unpacked = False

    def hold(self, store: Store, tree: Digest) -> bytes:
        """The layer's folder. Raises StoreError if the tree is needed and can't be read.

        The store must have been open since the tree was found in it: only that keeps gc away.
        """
        places = self._task.places
        folder = places.layers + b"/" + tree.hex().encode()
        if _is_checked(folder) and self._lock(folder):
            return folder
        from snapcache.forks.setup.work_lock import LAYERS, WorkLock

        try:
            os.makedirs(places.layers, 0o700, exist_ok=True)
            with WorkLock(places, LAYERS, tree):
                self._make(store, tree, folder)
        except OSError:
            # A read-only cache still gives hits.
            folder = self.private_folder()
            self._unpack(store, tree, folder)
        return folder

    def private_folder(self) -> bytes:
        """A free name for a layer that only this fork will use."""
        from snapcache.backends.scratch import Scratch

        self._scratches.append(Scratch(self._task.scratch_parents, self._task.workspace))
        return self._scratches[-1].path + b"/layer"

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())
        while self._scratches:
            self._scratches.pop().close()

    def _lock(self, folder: bytes) -> bool:
        try:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return False
        self._locks.append(lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        try:
            # gc may have moved it away while we waited.
            return os.path.samestat(os.fstat(lock), os.stat(folder))
        except FileNotFoundError:
            return False

    def _make(self, store: Store, tree: Digest, folder: bytes) -> None:
        if not (self._lock(folder) and (_is_checked(folder) or _is_whole(store, tree, folder))):
            partial = partial_name(folder)
            try:
                if os.path.lexists(folder):
                    os.rename(folder, partial)
                    remove_tree(partial)
                self._unpack(store, tree, partial)
                self._lock(partial)
                os.rename(partial, folder)
            finally:
                remove_tree(partial)
        with open(folder + b".used", "wb") as mark:
            mark.write(_boot_id())

    def _unpack(self, store: Store, tree: Digest, folder: bytes) -> None:
        from snapcache_store.folders import restore_tree

        os.mkdir(folder, 0o755)
        self.has_unpacked = True
        with self._events.progress("unpacking a snapshot") as advance:
            restore_tree(store, tree, folder, progress=advance)


def _is_checked(folder: bytes) -> bool:
    """Layers are not synced, so a crash may cut their files short: check once after each boot."""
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


def _is_whole(store: Store, tree: Digest, folder: bytes) -> bool:
    from snapcache_store.trees import FILE, walk_tree

    try:
        return all(
            os.lstat(folder + b"/" + path).st_size == entry.size or entry.kind != FILE
            for path, entry in walk_tree(store.blobs, tree)
        )
    except OSError:
        return False


def _boot_id() -> bytes:
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b"unknown"
