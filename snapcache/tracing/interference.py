"""Notices when someone else writes a file that the command writes too.

Both move its ctime, so this counts inotify's events against the calls that were traced.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Sequence

from snapcache.host.kernel import libc

_CLOSED_AFTER_WRITE, _OPENED, _MOVED_IN, _DELETED = 0x8, 0x20, 0x80, 0x200
_COUNTED = _CLOSED_AFTER_WRITE | _MOVED_IN | _DELETED
_unpack_event = struct.Struct("<iI4xI").unpack_from

Name = tuple[int, bytes]

# One for each process that has asked, since closing one takes many milliseconds.
_descriptors: dict[int, int] = {}


class Interference:
    def __init__(self, workspace: bytes) -> None:
        self._prefix = workspace + b"/"
        self._descriptor: int | None = None
        self._watches: dict[bytes, int] = {}
        self._folders: dict[int, bytes] = {}
        # Events that the command's own calls explain, less those that came.
        self._balance: dict[Name, int] = {}
        self._moves: list[tuple[Name, Name]] = []
        # The limit that has kept a folder from being watched.
        self.lack = ""

    def forget_folders(self) -> None:
        self._watches.clear()

    def expect(self, path: bytes, events: int = 1) -> None:
        """Call before the tracee opens a file for writing, removes it, or renames over it."""
        if name := self._name(path):
            self._balance[name] = self._balance.get(name, 0) + events

    def expect_move(self, source: bytes, target: bytes) -> None:
        """A file that is renamed while open is closed under its new name."""
        self.expect(target)
        if (old := self._name(source)) and (new := self._name(target)):
            self._moves.append((old, new))

    def resume(self, paths: Sequence[bytes]) -> None:
        """A subtask has written these, and watched them. From now on that is our job."""
        names = list(filter(None, map(self._name, paths)))
        self.drain()
        for name in names:
            self._balance[name] = max(self._balance.get(name, 0), 0)

    def close(self) -> None:
        for watch in self._folders:
            libc.inotify_rm_watch(self._descriptor, watch)
        self._balance.clear()
        self.drain()

    def drain(self) -> None:
        balance = self._balance
        while self._descriptor is not None:
            try:
                events = os.read(self._descriptor, 1 << 16)
            except OSError:
                return
            end = 0
            while end < len(events):
                watch, mask, length = _unpack_event(events, end)
                end += 16 + length
                if mask & _COUNTED:
                    name = (watch, events[end - length : end].rstrip(b"\0"))
                    if name in balance:
                        balance[name] -= 1

    def disturbed_paths(self) -> list[bytes]:
        self.drain()
        balance = self._balance
        for old, new in self._moves:
            if balance.get(old, 0) > 0:
                balance[new] += balance[old]
                balance[old] = 0
        return [self._folders[watch] + b"/" + name for (watch, name), n in balance.items() if n < 0]

    def _name(self, path: bytes) -> Name | None:
        if not path.startswith(self._prefix):
            return None
        folder, _, name = path.rpartition(b"/")
        watch = self._watches.get(folder)
        if watch is None:
            if self._descriptor is None:
                if (pid := os.getpid()) not in _descriptors or _descriptors[pid] < 0:
                    _descriptors[pid] = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
                self._descriptor = _descriptors[pid]
            # The kernel merges equal neighbours in the queue; the opens keep the closes apart.
            watch = libc.inotify_add_watch(self._descriptor, folder, _COUNTED | _OPENED)
            if watch < 0:
                if self._descriptor < 0:
                    self.lack = "fs.inotify.max_user_instances"
                elif ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
                    self.lack = "fs.inotify.max_user_watches"
                return None
            self._watches[folder] = watch
            self._folders[watch] = folder
        return watch, name
