"""Since when a named fork has had its own version of each path.

An edit in the workspace before that time is one that the fork has seen, so the file can serve as
the path's base. These files are not synced: one that is lost or old can only add conflicts.
"""

from __future__ import annotations

import os
import time

from snapcache.backends.overlay.upper import is_opaque
from snapcache.capture.tools import installers
from snapcache.host.clock import file_clock_after
from snapcache_store.errors import DamagedError
from snapcache_store.files import write_atomically
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

LISTING = b"/folders"
# In the state of a sandbox that may bring back older content, or whose caller may. No later edit in
# the workspace then counts as seen.
STOPPED = "clock_stopped"


class BaseTimes:
    """The state's "since_ns" holds for every path of which nothing more is known."""

    def __init__(self, home: bytes, state: Mapping[str, Any]) -> None:
        self._home, since_ns = home, state["since_ns"]
        self._is_stopped = STOPPED in state
        self._since_ns = self._entered_ns = since_ns
        self._times: dict[bytes, int] = {}
        match _load(home + b"/ages"):
            case (int(since), int(entered), dict(times)) if since == since_ns:
                self._entered_ns, self._times = entered, times

    def note_upper(self) -> None:
        """Call before each command on an overlay: what is new in its upper is from the last."""
        if self._is_stopped:
            return
        for path in _own_paths(self._home + b"/upper"):
            self._times.setdefault(path, self._entered_ns)
        self._entered_ns = file_clock_after(time.time_ns())
        self._save()

    def since_ns(self, path: bytes) -> int:
        while path and path not in self._times:
            path = path.rpartition(b"/")[0]
        return self._times.get(path, self._since_ns)

    def _save(self) -> None:
        _store(self._home + b"/ages", (self._since_ns, self._entered_ns, self._times))


def known_listing(home: bytes) -> dict[bytes, int]:
    """As `list_workspace` gave it when the fork last agreed with the workspace."""
    listing = _load(home + LISTING)
    return listing if isinstance(listing, dict) else {}


def note_listing(home: bytes, listing: Mapping[bytes, int]) -> None:
    _store(home + LISTING, listing)


def _load(path: bytes) -> object:
    try:
        with open(path, "rb") as file:
            return unpack(file.read())
    except (OSError, DamagedError):
        return None


def _store(path: bytes, value: object) -> None:
    try:
        write_atomically(path, pack(value), sync=False)
    except OSError:
        pass  # on a full disk, a fork must still be able to give up its changes


def _own_paths(upper: bytes) -> Iterator[bytes]:
    """A folder that hides the workspace's, or is an install, stands for all that it holds."""
    pending = [b""]
    while pending:
        try:
            entries = list(os.scandir(upper + b"/" + (prefix := pending.pop())))
        except OSError:
            continue
        for entry in entries:
            yield prefix + entry.name
            may_open = (
                entry.is_dir(follow_symlinks=False) and entry.name not in installers.OUTPUT_NAMES
            )
            if may_open and not is_opaque(entry.path):
                pending.append(prefix + entry.name + b"/")
