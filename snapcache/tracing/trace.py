"""What the tracer saw, as plain data."""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from snapcache.tracing.tracee import Program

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
RESOLVES_TO_OPEN = 1 << 8  # asks whether a path is a link only before it opens it
READS_FILE_NAMES = 1 << 9  # anything but a program that lists folders only to find packages
HEEDS_SIZES = 1 << 10  # anything but a test runner, which only asks the kind of its old report
COMPILES_C = 1 << 11
LISTS_VARIABLES = 1 << 12
# It may put that path into an output, where no search would find it.
HIDES_WORKSPACE = 1 << 13
HIDES_HOME = 1 << 14
KNOWS_SOURCE_PATHS = 1 << 15  # likewise, but only if a source asks for its own path
MEASURES_BYTES = 1 << 16  # counts, hashes or encodes its input
MEASURES_FILES = 1 << 17  # likewise, but only files that it names itself
PLACES_FILES = 1 << 18  # makes files only under names that it was given
MAY_CLEAN = 1 << 19  # an overwriter and a remover, unless its settings say otherwise
HANDLES_CACHES = 1 << 20  # anything but a program that only passes through a cache that it lists
FIRST_FREE_ROLE = 1 << 21
# These say something of the whole run, so they are noted on the workspace's own touch.
ROLES_OF_THE_RUN = (
    LISTS_VARIABLES | HIDES_WORKSPACE | HIDES_HOME | KNOWS_SOURCE_PATHS | MEASURES_BYTES
)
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

SHARED = 1 << 21  # first opened to add to it, as one does a log or a lock that others use too
DISTURBED = 1 << 22  # written by someone whom this tracer did not see, who may be a sibling
LOCKED = 1 << 23  # it took a lock on the file, or asked about one
BUSY = 1 << 24  # and found it held
BYTES_USED = 1 << 25  # its earlier bytes were read or kept, and not just counted by a stat
MADE_PRIVATE = 1 << 26  # made exclusively and for its owner alone, as by mkstemp and mkdtemp
NAME_GIVEN = 1 << 27  # made exclusively by a program that makes up no names

# Shells and programs write to these without asking, and a write to a closed one is not seen.
LOW_DESCRIPTORS = range(3, 10)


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


class Contact(NamedTuple):
    """A process, socket or named pipe that was reached, and was not known to be the command's own.

    It may turn out to be a subtask's. If it does not, it is a doubt.
    """

    reason: str
    detail: str
    connections: int


class Span(NamedTuple):
    """The life of one program. Times are nanoseconds on the monotonic clock."""

    pid: int
    parent: int
    argv: Sequence[bytes]
    began_ns: int
    ended_ns: int


class Touch:
    """One real path, free of links, with its state when the command first reached it."""

    __slots__ = (
        "claimants",
        "content",
        "creation_mode",
        "flags",
        "last_written_ns",
        "listed_ns",
        "listers",
        "listing",
        "mode",
        "path",
        "roles",
        "seen_ns",
        "stamp",
        "written_ns",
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
        # When it was first reached, listed and written, and last written. They tell in which
        # order two tracers met it.
        self.seen_ns = self.listed_ns = self.written_ns = self.last_written_ns = 0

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

    def times(self) -> tuple[int, int, int, int]:
        return self.seen_ns, self.listed_ns, self.written_ns, self.last_written_ns


def received_touch(sent: Any) -> Touch:
    path, mode, stamp, content, flags, roles, creation_mode, listing = sent
    listed = listing and Listing._make(listing)
    # One for all new files, of which there may be hundreds of thousands.
    stamp = NO_STAMP if stamp == NO_STAMP else Stamp._make(stamp)
    return Touch(path, mode, stamp, content, flags, roles, creation_mode, listed)


class Trace:
    def __init__(self) -> None:
        self.touches: dict[bytes, Touch] = {}
        # A Reason's name, and the first detail seen for it.
        self.doubts: dict[str, str] = {}
        self.comparisons: list[Comparison] = []
        # Inodes whose ctime the command moved itself, by adding or removing another link.
        self.relinked: set[int] = set()
        # Its processes by their ids, and its listening sockets by their inodes and names.
        self.owned: set[int | bytes] = set()
        # By all that may stand for the other side in `owned`; a named pipe by its path.
        self.contacts: dict[tuple[int | bytes, ...], Contact] = {}
        # Connections that it made to itself, less those that it accepted.
        self.unaccepted = 0
        # The processes whose signals it got. 0 is the terminal.
        self.senders: set[int] = set()
        # Those that SIGKILL ended, which no tracer is shown; and those to which it sent that.
        self.killed: set[int] = set()
        self.doomed: set[int] = set()
        # The inherited descriptors that it used or asked about, and closed ones that it tried.
        self.asked: set[int] = set()
        self.has_asked_width = False
        self.spans: list[Span] = []

    def receive_touches(self, sent: Iterable[Any]) -> None:
        shared: dict[int, int] = {}  # few values, each of 32 bytes
        for touch in map(received_touch, sent):
            touch.flags = shared.setdefault(touch.flags, touch.flags)
            touch.creation_mode = shared.setdefault(touch.creation_mode, touch.creation_mode)
            self.touches[touch.path] = touch

    def sent_summary(self) -> tuple[object, ...]:
        """All but the touches, in plain values."""
        return (
            dict(self.doubts),
            list(map(tuple, self.comparisons)),
            self.relinked,
            self.owned,
            {others: tuple(contact) for others, contact in self.contacts.items()},
            self.unaccepted,
            self.senders,
            (self.killed, self.doomed, self.asked, self.has_asked_width),
            list(map(tuple, self.spans)),
        )

    def receive_summary(self, sent: Any) -> None:
        self.doubts, comparisons, self.relinked, self.owned, contacts, *rest = sent
        self.unaccepted, self.senders, more, spans = rest
        self.killed, self.doomed, self.asked, self.has_asked_width = more
        self.comparisons = list(map(Comparison._make, comparisons))
        self.contacts = {others: Contact._make(contact) for others, contact in contacts.items()}
        self.spans = list(map(Span._make, spans))

    def add_contact(self, others: tuple[int | bytes, ...], contact: Contact) -> None:
        earlier = self.contacts.get(others)
        connections = contact.connections + (earlier.connections if earlier else 0)
        self.contacts[others] = (earlier or contact)._replace(connections=connections)

    def settle(self) -> None:
        """Once all is seen, whoever was met and is still unknown is a stranger."""
        for touch in self.touches.values():
            if touch.flags & DISTURBED:
                touch.flags |= FOREIGN
        for others, contact in self.contacts.items():
            if any(map(self._owns, others)):
                self.unaccepted += contact.connections
            else:
                self.doubts.setdefault(contact.reason, contact.detail)
        self.contacts = {}
        if self.unaccepted < 0:
            self.doubts.setdefault("NETWORK", "a client that it had not started")

    @property
    def was_signalled(self) -> bool:
        """From outside: by a user, a CI runner, a limit, or the kernel when memory ran out."""
        return bool(self.senders - self.owned or self.killed - self.doomed)

    def _owns(self, other: int | bytes) -> bool:
        pipe = self.touches.get(other) if isinstance(other, bytes) else None
        return other in self.owned or bool(pipe and pipe.flags & WRITTEN)

    def is_unchanged(self, touch: Touch, status: os.stat_result) -> bool:
        """Whether the file is as the command first found it, apart from its links."""
        stamp = touch.stamp
        return (
            status.st_ino == stamp.inode
            and status.st_size == stamp.size
            and status.st_mtime_ns == stamp.mtime_ns
            and (status.st_ctime_ns == stamp.ctime_ns or stamp.inode in self.relinked)
        )
