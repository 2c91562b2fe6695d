"""A traced thread, and what can be read from it while it is stopped."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # Called with a syscall's result when it returns.
    ExitHook = Callable[[int], None]
    Handler = Callable[..., ExitHook | None]

AT_FDCWD = 0xFFFFFF9C
AT_NO_FOLLOW, AT_FOLLOW, AT_EMPTY_PATH = 0x100, 0x400, 0x1000
RENAME_NO_REPLACE, RENAME_EXCHANGE = 1, 2
_LOW_32 = 0xFFFFFFFF
_WITHOUT_TAG = (1 << 56) - 1  # aarch64 ignores a pointer's top byte
_USUAL_PATH, _PATH_MAX = 256, 4096
_SLASH = ord("/")


class BadCallError(Exception):
    """The call names no valid address or descriptor, so the kernel will refuse it too."""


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


class Process:
    __slots__ = (
        "executable",
        "is_leaving",
        "memory",
        "program",
        "stepping",
        "threads",
        "watched",
        "wish",
    )

    def __init__(self, program: Program) -> None:
        self.program = program
        self.memory = -1
        # True while it holds a copy of an inherited stream, whose uses the filter can't pick out.
        self.stepping = False
        self.threads: set[int] = set()
        # The path that it last tried to execute.
        self.executable = b""
        # A subtask, which goes to a worker at its first syscall.
        self.is_leaving = False
        # The descriptors at whose use the filters of its subtasks stop.
        self.watched: frozenset[int] = frozenset()
        # What a nested snapcache has asked for. See `nesting`.
        self.wish = 0

    def forked(self) -> Process:
        child = Process(self.program)
        child.stepping, child.watched, child.wish = self.stepping, self.watched, self.wish
        child.executable = self.executable
        return child

    def forget_memory(self) -> None:
        if self.memory >= 0:
            os.close(self.memory)
            self.memory = -1


class Tracee:
    __slots__ = ("_folder_link", "on_exit", "process", "tid")

    def __init__(self, tid: int, process: Process) -> None:
        self.tid = tid
        self.process = process
        self.on_exit: ExitHook | None = None
        self._folder_link = b"/proc/%d/cwd" % tid
        process.threads.add(tid)

    def read(self, address: int, size: int) -> bytes:
        process = self.process
        if process.memory < 0:
            process.memory = os.open(f"/proc/{self.tid}/mem", os.O_RDONLY)
        try:
            return os.pread(process.memory, size, address & _WITHOUT_TAG)
        except OSError:
            raise BadCallError from None

    def descriptor_link(self, descriptor: int) -> bytes:
        descriptor &= _LOW_32
        if descriptor == AT_FDCWD:
            return self._folder_link
        return b"/proc/%d/fd/%d" % (self.tid, descriptor)

    def names_descriptor(self, folder: int, address: int) -> bool:
        """Whether a path argument is empty, beside a descriptor."""
        return folder & _LOW_32 != AT_FDCWD and (not address or self.read(address, 1) == b"\0")

    def path(self, folder: int, address: int) -> bytes:
        """A path argument made absolute. An empty one stands for the descriptor's own file."""
        text = self.read(address, _USUAL_PATH) if address else b"\0"
        end = text.find(0)
        if end < 0:
            text = self.read(address, _PATH_MAX)
            end = text.find(0)
            if end < 0:
                raise BadCallError
        if text[0] == _SLASH:
            return text[:end]
        link = self._folder_link if folder & _LOW_32 == AT_FDCWD else self.descriptor_link(folder)
        if not end:
            return link
        try:
            base = os.readlink(link)
        except FileNotFoundError:
            raise BadCallError from None
        if base[0] != _SLASH:
            raise BadCallError
        return b"/".join((base, text[:end]))
