"""Since when a named fork has had its own version of each path.

An edit in the workspace before that time is one that the fork has seen, and so no conflict. The
files are not synced: one that is lost or old can only add conflicts.
"""

from __future__ import annotations

import os
import time

from snapcache.backends.overlay.upper import is_opaque
from snapcache.capture.tools import installers
from snapcache.host.clock import file_clock_after
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping


class BaseTimes:
    """`since_ns` holds for every path of which nothing more is known."""

    def __init__(self, home: bytes, since_ns: int) -> None:
        self._home = home
        self._since_ns = self._entered_ns = since_ns
        self._times: dict[bytes, int] = {}
        match _load(home + b"/ages"):
            case (int(since), int(entered), dict(times)) if since == since_ns:
                self._entered_ns, self._times = entered, times

    def note_upper(self) -> None:
        """Call before each command on an overlay: what is new in its upper is from the last."""
        for path in _own_paths(self._home + b"/upper", b""):
            self._times.setdefault(path, self._entered_ns)
        self._entered_ns = file_clock_after(time.time_ns())
        self._save()

    def note_applied(self, paths: Iterable[bytes]) -> None:
        """The fork now agrees with the workspace on these files, though it keeps its own."""
        self._times.update(dict.fromkeys(paths, file_clock_after(time.time_ns())))
        self._save()

    def since_ns(self, path: bytes) -> int:
        while path and path not in self._times:
            path = path.rpartition(b"/")[0]
        return self._times.get(path, self._since_ns)

    def _save(self) -> None:
        _store(self._home + b"/ages", (self._since_ns, self._entered_ns, self._times))


def known_folders(home: bytes) -> dict[bytes, int]:
    """The inodes of the workspace's folders that the fork has seen, by path."""
    folders = _load(home + b"/folders")
    return folders if isinstance(folders, dict) else {}


def note_folders(home: bytes, folders: Mapping[bytes, int]) -> None:
    _store(home + b"/folders", folders)


def _load(path: bytes) -> object:
    try:
        with open(path, "rb") as file:
            return unpack(file.read())
    except (OSError, DamagedError):
        return None


def _store(path: bytes, value: object) -> None:
    with open(path, "wb") as file:
        file.write(pack(value))


def _own_paths(upper: bytes, prefix: bytes) -> Iterator[bytes]:
    """A folder that hides the workspace's, or is an install, stands for all that it holds."""
    try:
        entries = list(os.scandir(upper + b"/" + prefix))
    except OSError:
        return
    for entry in entries:
        yield prefix + entry.name
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and entry.name not in installers.OUTPUT_NAMES and not is_opaque(entry.path):
            yield from _own_paths(upper, prefix + entry.name + b"/")
