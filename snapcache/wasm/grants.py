"""The folders that a program is given, and the changes that it hands back."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

FILE, FOLDER, LINK, REMOVED = "f", "d", "l", "-"
_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}


class Info(NamedTuple):
    kind: str
    size: int = 0  # of a file
    link_text: bytes = b""
    mode: int = 0o644


def info_of(status: os.stat_result, read_link: Callable[[], bytes]) -> Info | None:
    """None for a socket, a FIFO or a device, which a guest does not see."""
    kind = _KINDS.get(stat.S_IFMT(status.st_mode))
    if kind == LINK:
        return Info(LINK, link_text=read_link())
    return Info(kind, status.st_size, mode=status.st_mode & 0o777) if kind else None


class Source(Protocol):
    """What a granted folder holds at the start. It is only read, and only as the guest asks.

    A path is relative, has no `.` or `..`, and leads only through what `look` or `list` called a
    folder; the top is b"". Links are never followed. An exception ends the run, and is raised.
    """

    def look(self, path: bytes) -> Info | None: ...

    def list(self, path: bytes) -> Mapping[bytes, str]:
        """The kind of each name in a folder."""

    def read(self, path: bytes, offset: int, size: int) -> bytes: ...


class Grant(NamedTuple):
    """`guest` is an absolute path. Without a source the folder starts empty."""

    guest: bytes
    source: Source | None = None
    writable: bool = False


class Change(NamedTuple):
    path: bytes  # relative to the grant, and empty for the grant itself
    kind: str
    content: bytes | bytearray = b""  # a file's bytes, or a link's text
    mode: int | None = None  # that of the source's file; WASI itself knows no modes
    mtime_ns: int | None = None  # None for the present
    linked_to: bytes | None = None  # its other name: an earlier change, or a file that stays
    is_as_found: bool = False  # The source has this content here; only its time is new.
