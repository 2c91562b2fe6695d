"""The folder of each named fork: its lock and its state.

Beside `state` it holds an overlay's `upper` and `work`, or a `copy` and its `survey`; and the
files of `base_times`, `backends.baseline` and `backends.canary`. A fork that was rescued to another
disk is a link to its folder.
"""

from __future__ import annotations

import os

from snapcache.errors import SnapcacheError, UsageError
from snapcache.forks.named.stacks import trees_in
from snapcache.forks.names import checked_name, unknown_name
from snapcache_store import locks
from snapcache_store.errors import BusyError, DamagedError
from snapcache_store.files import inherit_owner, make_folders, remove_tree, write_atomically
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from snapcache.places import Places
    from snapcache_store.digest import Digest

_STATE = b"/state"
_PATIENCE_SECONDS = 5.0
_LISTED = ("workspace", "backend", "setup", "snapshot", "created")
_FIELDS = {*_LISTED, "base", "layers", "records", "since_ns"}


class Home:
    """Locked until it is closed: two overlays must never share an upper."""

    def __init__(self, places: Places, name: str, *, may_be_new: bool) -> None:
        self.path = places.named_forks + b"/" + checked_name(name, "fork")
        self._name = name
        self._state: dict[str, Any] = {}
        self._lock = self._take_lock(places, may_be_new=may_be_new)
        if not self.exists and not may_be_new:
            self.close()
            raise _no_such_fork(places, name)

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path + _STATE)

    @property
    def state(self) -> dict[str, Any]:
        try:
            self._state = self._state or _read_state(self.path)
        except DamagedError:
            raise SnapcacheError(
                f"fork `{self._name}` is damaged; take what you need from "
                f"{os.fsdecode(self.path)}, then `snapcache forks rm {self._name}`"
            ) from None
        return self._state

    @property
    def is_unwritten(self) -> bool:
        """Whether `backends.unwritten` has made it."""
        try:
            return self.exists and "unwritten" in self.state
        except SnapcacheError:
            return False

    def save(self, state: dict[str, Any]) -> None:
        write_atomically(self.path + _STATE, pack(state), sync=True)
        self._state = {}

    def mark_used(self) -> None:
        os.utime(self.path + _STATE)

    def clear(self) -> None:
        """The state goes first: without it, the rest is only litter."""
        remove_tree(self.path + _STATE)
        for name in os.listdir(self.path):
            remove_tree(self.path + b"/" + name)

    def close(self) -> None:
        if not self.exists:
            if os.path.islink(self.path) and os.path.isdir(self.path) and not os.listdir(self.path):
                os.rmdir(os.path.realpath(self.path))
            remove_tree(self.path)
        elif not os.geteuid() and self._is_of_its_owner():
            inherit_owner(self.path)
        os.close(self._lock)

    def _is_of_its_owner(self) -> bool:
        """Whether the store and the workspace are one user's. If not, root's files stay root's."""
        try:
            return os.stat(self.state["workspace"]).st_uid == os.stat(self.path).st_uid
        except (OSError, SnapcacheError):
            return False

    def _take_lock(self, places: Places, *, may_be_new: bool) -> int:
        while True:
            if may_be_new:
                make_folders(self.path, sync=False)
            try:
                lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            except FileNotFoundError:
                if may_be_new:
                    continue
                raise _no_such_fork(places, self._name) from None
            try:
                locks.acquire(lock, exclusive=True, patience=_PATIENCE_SECONDS)
            except BusyError:
                os.close(lock)
                raise SnapcacheError(
                    f"fork `{self._name}` is in use; wait for its command to end"
                ) from None
            # Its last holder may have removed it.
            if os.fstat(lock).st_nlink:
                return lock
            os.close(lock)


def list_forks(places: Places) -> list[dict[str, Any]]:
    """One whose state is damaged has None for all but its name."""
    forks = []
    for name in _names(places):
        home = places.named_forks + b"/" + os.fsencode(name)
        try:
            state, used = _read_state(home), os.stat(home + _STATE).st_mtime
        except FileNotFoundError:
            continue
        except (DamagedError, PermissionError):
            state, used = {}, None
        forks.append({"name": name, **{field: state.get(field) for field in _LISTED}, "used": used})
    return forks


def trees_of_forks(places: Places) -> dict[str, list[Digest]]:
    """What each fork lies on, and so what its ref must keep. A damaged state is left out."""
    trees = {}
    for name in _names(places):
        try:
            state = _read_state(places.named_forks + b"/" + os.fsencode(name))
        except (OSError, DamagedError):
            continue
        trees[name] = trees_in(state)
    return trees


def _read_state(home: bytes) -> dict[str, Any]:
    with open(home + _STATE, "rb") as file:
        state = unpack(file.read())
    if not isinstance(state, dict) or not state.keys() >= _FIELDS:
        raise DamagedError("a fork's state is malformed")
    return state


def _no_such_fork(places: Places, name: str) -> UsageError:
    return unknown_name(name, "fork", _names(places), "forks")


def _names(places: Places) -> list[str]:
    folder = places.named_forks
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return sorted(os.fsdecode(n) for n in names if os.path.exists(folder + b"/" + n + _STATE))
