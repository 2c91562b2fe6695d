"""What the tracer saw, as plain data."""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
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


class Stamp(NamedTuple):
    """What tells one version of a file from the next, without reading it."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    links: int


NO_STAMP = Stamp(0, 0, 0, 0, 0)


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp._make(
        (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink)
    )


class Listing(NamedTuple):
    """The roles of all who listed a folder, and its entries when the first did."""

    roles: int
    entries: list[bytes]


class Comparison(NamedTuple):
    """A program that may have compared timestamps, and the files that it had them of."""

    roles: int
    inspected: set[bytes]
    opened: set[bytes]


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

    __slots__ = (
        "claimants",
        "content",
        "creation_mode",
        "flags",
        "listers",
        "listing",
        "mode",
        "path",
        "roles",
        "stamp",
    )

    def __init__(
        self,
        path: bytes,
        mode: int = 0,
        stamp: Stamp = NO_STAMP,
        content: bytes | None = None,
        flags: int = 0,
        roles: int = 0,
        creation_mode: int = 0,
        listing: Listing | None = None,
    ) -> None:
        self.path = path
        self.mode = mode  # 0: absent
        self.stamp = stamp
        self.content = content  # a link's text, or a digest taken just before a write
        self.flags = flags
        self.roles = roles  # of every program that used it
        self.creation_mode = creation_mode
        self.listing = listing
        # The tracer's own: overwriters that probed it, then its first writer; who listed it.
        self.claimants: tuple[Program, ...] = ()
        self.listers: tuple[Program, ...] = ()

    def sent(self) -> tuple[object, ...]:
        """In plain values, as `marshal` needs them, and without what is the tracer's own."""
        stamp, listing = tuple(self.stamp), self.listing and tuple(self.listing)
        return (
            self.path,
            self.mode,
            stamp,
            self.content,
            self.flags,
            self.roles,
            self.creation_mode,
            listing,
        )


class Trace:
    def __init__(self) -> None:
        self.touches: dict[bytes, Touch] = {}
        # A Reason's name, and the first detail seen for it.
        self.doubts: dict[str, str] = {}
        self.comparisons: list[Comparison] = []
        # Inodes whose ctime the command moved itself, by adding or removing another link.
        self.relinked: set[int] = set()

    def receive_touches(self, sent: Iterable[Any]) -> None:
        for path, mode, stamp, content, flags, roles, creation_mode, listing in sent:
            listed = listing and Listing._make(listing)
            self.touches[path] = Touch(
                path, mode, Stamp._make(stamp), content, flags, roles, creation_mode, listed
            )

    def sent_summary(self) -> tuple[object, ...]:
        """All but the touches, in plain values."""
        return self.doubts, list(map(tuple, self.comparisons)), self.relinked

    def receive_summary(self, sent: Any) -> None:
        self.doubts, comparisons, self.relinked = sent
        self.comparisons = list(map(Comparison._make, comparisons))

    def is_unchanged(self, touch: Touch, status: os.stat_result) -> bool:
        """Whether the file is as the command first found it, apart from its links."""
        stamp = touch.stamp
        return (
            status.st_ino == stamp.inode
            and status.st_size == stamp.size
            and status.st_mtime_ns == stamp.mtime_ns
            and (status.st_ctime_ns == stamp.ctime_ns or stamp.inode in self.relinked)
        )
