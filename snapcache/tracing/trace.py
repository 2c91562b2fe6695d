"""What the tracer saw, as plain data."""

from __future__ import annotations

import os
from _operator import attrgetter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    # Gives a program's roles from its argv.
    Classifier = Callable[[Sequence[bytes]], int]

# Roles of a program.
OVERWRITER = 1 << 0  # probes its outputs, but writes the same whatever it finds there
REMOVER = 1 << 1  # leaves its arguments absent, whatever it finds there
COMPARER = 1 << 2  # compares timestamps
SHELL = 1 << 3  # compares timestamps if its script says so
CHANGES_INDEX = 1 << 4  # anything but a git command that only refreshes the index
READS_LISTINGS = 1 << 5  # anything but a program that lists parents only to find its settings
BUILDER = 1 << 6  # compares timestamps to decide what to build
TESTS_AGES = 1 << 7  # compares timestamps with the clock
FIRST_FREE_ROLE = 1 << 8
COMPARES_TIMES = COMPARER | SHELL | BUILDER

# What the command learned of a path's earlier state.
SEEN = 1 << 0  # its kind, or a link's text
INSPECTED = 1 << 1  # its mode and content
OPENED = 1 << 2  # opened for reading, at any time
EXECUTED = 1 << 3
CLIMBED = 1 << 4  # reached through `..` from the workspace
FOREIGN = 1 << 5  # someone else changed it meanwhile

# What the command did to it. An attempt counts; the end of the run shows what came of it.
WRITTEN = 1 << 6
TRUNCATED = 1 << 7  # its first write emptied it
MAY_CREATE = 1 << 8  # and would have created it
RENAMED_OVER = 1 << 9  # its first write replaced it
MADE_EXCLUSIVELY = 1 << 10  # its first write would have failed had it existed
UNLINKED = 1 << 11  # the file that was there has left this name
ALTERED = 1 << 12  # the file that was there was changed or moved, which its hard links would show
MODE_SET = 1 << 13
MODE_USED = 1 << 14  # looked at after being truncated, which shows the mode that it kept
ATTRIBUTES_SET = 1 << 15
TIMES_SET = 1 << 16

# Whether it may also hold what the recorded run left.
STRICT = 1 << 17  # no: its earlier state may have mattered
CLEARED = 1 << 18  # yes: a remover had it first
UNLISTED = 1 << 19  # written before anyone listed its folder
LISTED_BY_WRITER = 1 << 20  # only its own overwriter, or a remover, had listed its folder

# inode, size, mtime, ctime, link count
Stamp = tuple[int, int, int, int, int]
NO_STAMP = (0, 0, 0, 0, 0)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink


class Program:
    """One exec, with the threads and forks that go on running it."""

    __slots__ = ("inspected", "opened", "parent", "roles")

    def __init__(self, roles: int, parent: Program | None) -> None:
        self.roles = roles
        self.parent = parent
        # Kept only for programs that may compare timestamps.
        self.inspected: set[bytes] = set()
        self.opened: set[bytes] = set()

    def started(self, other: Program | None) -> bool:
        """Whether the other is this program, or descends from it."""
        while other is not None and other is not self:
            other = other.parent
        return other is self


class Touch:
    """One real path, free of links, with its state when the command first reached it."""

    SENT = ("path", "mode", "stamp", "content", "flags", "roles", "creation_mode", "listing")
    __slots__ = (*SENT, "claimants", "listers")

    def __init__(
        self,
        path: bytes,
        mode: int = 0,
        stamp: Stamp = NO_STAMP,
        content: bytes | None = None,
        flags: int = 0,
        roles: int = 0,
        creation_mode: int = 0,
        listing: tuple[int, list[bytes]] | None = None,
    ) -> None:
        self.path = path
        self.mode = mode  # 0: absent
        self.stamp = stamp
        self.content = content  # a link's text, or a digest taken just before a write
        self.flags = flags
        self.roles = roles  # of every program that used it
        self.creation_mode = creation_mode
        self.listing = listing  # the listers' roles, and the entries at the first listing
        # The tracer's own: overwriters that probed it, then its first writer; who listed it.
        self.claimants: tuple[Program, ...] = ()
        self.listers: tuple[Program, ...] = ()


touch_fields: Callable[[Touch], tuple[Any, ...]] = attrgetter(*Touch.SENT)


class Trace:
    def __init__(self) -> None:
        self.touches: dict[bytes, Touch] = {}
        # A Reason's name, and the first detail seen for it.
        self.doubts: dict[str, str] = {}
        # For each program that may compare timestamps: roles, files inspected, files opened.
        self.comparisons: list[tuple[int, set[bytes], set[bytes]]] = []
        # Inodes whose ctime the command moved itself, by adding or removing another link.
        self.relinked: set[int] = set()

    def is_unchanged(self, touch: Touch, status: os.stat_result) -> bool:
        """Whether the file is as the command first found it, apart from its links."""
        compared = 3 if touch.stamp[0] in self.relinked else 4
        return stamp_of(status)[:compared] == touch.stamp[:compared]
