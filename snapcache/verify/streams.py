"""Stand-ins for the standard streams, of the kinds that a key names."""

from __future__ import annotations

import os
import select
import termios
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from snapcache.process.descriptors import CLOSED, FILE, NULL, PIPE, TERMINAL
from snapcache.records.key import OUTPUT_PARTS, STDIN_KIND, WIDTHS, Key, digests_of
from snapcache.records.record import Record
from snapcache.records.terms import terms_of
from snapcache.verify.check import OUTPUT, STDERR, STDOUT

_STDOUT, _STDERR, _JOINED = OUTPUT_PARTS
# The parts of a key that stand-ins can meet, whatever our own streams are.
STREAM_PARTS = frozenset((STDIN_KIND, *OUTPUT_PARTS, *WIDTHS))

_USUAL_ROWS, _USUAL_COLUMNS = 24, 80
_OUTPUT_FLAGS = 1
# A terminal's end of input lasts for one read, where a pipe's lasts for ever.
_END_OF_INPUT = b"\x04" * 64

Value = TypeVar("Value")


class Streams(NamedTuple):
    """An output is PIPE, CLOSED, or the width of a terminal."""

    stdin: str
    stdout: str | int
    stderr: str | int
    joined: bool


def streams_of(key: Key, record: Record | None = None) -> Streams:
    """The record's, where it has used them. There are only digests, so each value is tried."""
    parts = {**key.parts, **key.streams}
    if record:
        parts |= {**record.parts, **terms_of(record).streams}

    def value_of(name: str, values: Iterable[Value], default: Value) -> Value:
        found = (v for v in values if digests_of({name: v})[name] == parts[name])
        return next(found, default) if name in parts else default

    def output(name: str, width: str) -> str | int:
        kind = value_of(name, (TERMINAL, CLOSED), PIPE)
        return value_of(width, range(1 << 16), _USUAL_COLUMNS) if kind == TERMINAL else kind

    stdin = value_of(STDIN_KIND, (NULL, PIPE, TERMINAL, FILE, CLOSED), NULL)
    stdout, stderr = map(output, (_STDOUT, _STDERR), WIDTHS)
    return Streams(stdin, stdout, stderr, value_of(_JOINED, [True], False))


class StandIns:
    """Make them, fork, and then `adopt` in the child and `collect` in the parent.

    A pipe or terminal on stdin is never read: the command finds one that is at its end.
    """

    def __init__(self, streams: Streams, stem: bytes) -> None:
        self._streams = streams
        # The files that the outputs go to, by their kind of difference.
        self.files: dict[str, bytes] = {}
        self._child_ends: dict[int, int] = {}
        self._readers: dict[int, bytes] = {}
        self._keyboard: int | None = None
        self._open_input(streams.stdin)
        outputs = [(1, STDOUT, streams.stdout), (2, STDERR, streams.stderr)]
        for number, name, kind in [(1, OUTPUT, streams.stdout)] if streams.joined else outputs:
            if kind != CLOSED:
                reader, writer = _open_terminal(kind) if isinstance(kind, int) else os.pipe()
                self._child_ends[number] = writer
                self.files[name] = self._readers[reader] = stem + b"." + name.encode()
        if streams.joined:
            self._child_ends[2] = os.dup(self._child_ends[1])

    def adopt(self) -> None:
        for number in range(1 if self._streams.stdin == FILE else 0, 3):
            if number in self._child_ends:
                os.dup2(self._child_ends[number], number)
            else:
                os.dup2(os.open(os.devnull, os.O_RDWR), number, inheritable=False)
        self.close()

    def collect(self, done: int) -> None:
        """Save the outputs until the descriptor `done` is at its end, and they are drained."""
        files = {reader: open(path, "wb") for reader, path in self._readers.items()}  # noqa: SIM115
        try:
            is_done = False
            while ready := select.select(
                [*files] if is_done else [*files, done], [], [], 0 if is_done else None
            )[0]:
                is_done = is_done or done in ready
                for reader in files.keys() & ready:
                    files[reader].write(os.read(reader, 1 << 16))
        finally:
            for file in files.values():
                file.close()

    def close(self) -> None:
        keyboard = [] if self._keyboard is None else [self._keyboard]
        for descriptor in (*self._child_ends.values(), *self._readers, *keyboard):
            os.close(descriptor)

    def _open_input(self, kind: str) -> None:
        if kind == NULL:
            self._child_ends[0] = os.open(os.devnull, os.O_RDONLY)
        elif kind == PIPE:
            self._child_ends[0], writer = os.pipe()
            os.close(writer)
        elif kind == TERMINAL:
            self._keyboard, self._child_ends[0] = os.openpty()
            os.write(self._keyboard, _END_OF_INPUT)


def _open_terminal(columns: int) -> tuple[int, int]:
    reader, writer = os.openpty()
    settings = termios.tcgetattr(writer)
    settings[_OUTPUT_FLAGS] &= ~termios.OPOST  # a log holds newlines as they were written
    termios.tcsetattr(writer, termios.TCSANOW, settings)
    rows = _USUAL_ROWS
    for stream in (2, 1):
        with suppress(OSError):
            rows = os.get_terminal_size(stream).lines
    termios.tcsetwinsize(writer, (rows, columns))
    return reader, writer
