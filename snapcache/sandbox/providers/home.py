"""Where a sandbox that is no named fork keeps its state: a folder, and a ref in the data store."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from snapcache.errors import NotFoundError, SnapcacheError
from snapcache.forks.checkpoints.marks import Marks
from snapcache.forks.named.access import FORKS
from snapcache.places import Places
from snapcache.sandbox.helper.requests import name_taken
from snapcache_store import locks
from snapcache_store.errors import BusyError
from snapcache_store.files import inherit_owner, make_folders, remove_tree, sync_folder
from snapcache_store.refs import Ref
from snapcache_store.store import Store, version_folder

# No name that a user gives starts with it.
_UNNAMED = b"."
_PATIENCE_SECONDS = 5.0


class Home:
    """Its user holds a flock on the folder, so an unnamed one whose lock is free was abandoned."""

    def __init__(self, places: Places, label: bytes, patience: float = 0) -> None:
        self.folder = _parent(places) + b"/" + label
        self._places = places
        self._ref = b"sandbox/" + label
        self._refs = [self._ref]
        if label.startswith(_UNNAMED):
            self._refs.append(FORKS + self.fork_name.encode())
        self.marks = Marks(self._ref)
        self._lock = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            locks.acquire(self._lock, exclusive=True, patience=patience)
            os.stat(self.folder)  # The holder that we waited for may have removed it.
        except BaseException:
            os.close(self._lock)
            raise

    @property
    def fork_name(self) -> str:
        """For an unnamed sandbox that is a fork, and is kept here."""
        return "unnamed" + os.fsdecode(os.path.basename(self.folder))

    def remember(self, store: Store, ref: Ref) -> None:
        """The ref's note is a map that has at least "backend"."""
        store.refs.set(self._ref, ref)

    def recall(self) -> Ref:
        with self._places.open_data() as store:
            ref = store.refs.get(self._ref)
        if ref is None:
            name = os.fsdecode(os.path.basename(self.folder))
            raise SnapcacheError(f"the sandbox {name} was never finished; remove it")
        return ref

    def release(self, *, keep: bool) -> None:
        """Only the first call counts."""
        if self._lock < 0:
            return
        try:
            if not keep:
                with self._places.open_data() as store:
                    marks = [name for ref in self._refs for name in Marks(ref).names(store)]
                    store.refs.delete([*marks, *self._refs])
                remove_tree(self.folder)
        finally:
            # A child that the caller forked may share the descriptor.
            locks.release(self._lock)
            os.close(self._lock)
            self._lock = -1


@contextmanager
def new_home(places: Places, name: str | None) -> Iterator[Home]:
    """It is removed again if the block fails."""
    label = os.fsencode(name) if name else _UNNAMED + os.urandom(8).hex().encode()
    with places.open_data(), _registry_locked(places) as parent:
        abandoned = list(_abandoned(places))
        try:
            os.mkdir(parent + b"/" + label, 0o700)
            inherit_owner(parent + b"/" + label)
            home = Home(places, label)
        except FileExistsError:
            raise name_taken(os.fsdecode(label)) from None
        finally:
            for other in abandoned:
                other.release(keep=False)
    try:
        if name:
            sync_folder(parent)
        yield home
    except BaseException:
        home.release(keep=False)
        raise


def open_home(places: Places, name: str) -> Home:
    try:
        return Home(places, os.fsencode(name), _PATIENCE_SECONDS)
    except FileNotFoundError:
        raise NotFoundError(f"there is no sandbox named {name}; see `list_sandboxes`") from None
    except BusyError:
        raise SnapcacheError(f"the sandbox {name} is in use; close it there first") from None


def home_names(places: Places) -> list[str]:
    return [os.fsdecode(label) for label in _labels(places) if not label.startswith(_UNNAMED)]


def _abandoned(places: Places) -> Iterator[Home]:
    for label in _labels(places):
        if label.startswith(_UNNAMED):
            try:
                yield Home(places, label)
            except (BusyError, FileNotFoundError):
                continue


def _labels(places: Places) -> list[bytes]:
    try:
        return os.listdir(_parent(places))
    except FileNotFoundError:
        return []


def _parent(places: Places) -> bytes:
    return version_folder(places.data) + b"/sandboxes"


@contextmanager
def _registry_locked(places: Places) -> Iterator[bytes]:
    """So that nobody takes a new folder for abandoned before its maker has locked it."""
    parent = _parent(places)
    make_folders(parent, sync=False)
    lock = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        locks.acquire(lock, exclusive=True)
        yield parent
    finally:
        locks.release(lock)
        os.close(lock)
