"""Finds where two contents part, and shows that place briefly."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from difflib import unified_diff
from itertools import islice
from typing import BinaryIO

_BLOCK = 1 << 16
_LINES_BEFORE, _LINES_COMPARED, _LINES_SHOWN = 2, 200, 16
_WIDTH = 160
_BYTES_SHOWN = 16


def first_difference(real: BinaryIO, cached: BinaryIO) -> int | None:
    offset = 0
    while (one := real.read(_BLOCK)) == (other := cached.read(_BLOCK)):
        if not one:
            return None
        offset += len(one)
    return offset + shared_length(one, other)


def shared_length(*sequences: Sequence[object]) -> int:
    """Of the beginning that they all have."""
    columns = enumerate(zip(*sequences, strict=False))
    return next((at for at, items in columns if len(set(items)) > 1), min(map(len, sequences)))


def texts_around(real: BinaryIO, cached: BinaryIO, offset: int) -> tuple[str, str] | None:
    """From a few lines before the offset on. None if either is not text."""
    real.seek(start := max(offset - _BLOCK, 0))
    before = real.read(offset - start)
    start = offset - len(b"\n".join(before.split(b"\n")[-_LINES_BEFORE - 1 :]))
    windows = []
    for file in (real, cached):
        file.seek(start)
        window = file.read(4 * _BLOCK)
        if b"\0" in window or b"\0" in before:
            return None
        # A line that the window cuts would differ for that reason alone.
        if file.read(1) and (end := window.rfind(b"\n")) > offset - start:
            window = window[: end + 1]
        windows.append(as_text(window))
    return windows[0], windows[1]


def line_number(file: BinaryIO, offset: int) -> int:
    file.seek(0)
    blocks = (file.read(min(_BLOCK, offset - at)) for at in range(0, offset, _BLOCK))
    return 1 + sum(block.count(b"\n") for block in blocks)


def text_diff(real: str, cached: str) -> list[str]:
    # Long lines are shown from a little before the column where the texts first part.
    column = len(real[: shared_length(real, cached)].rpartition("\n")[2])
    skipped = column - _WIDTH // 4 if column > _WIDTH - 20 else 0
    diff = unified_diff(_lines(real), _lines(cached), n=_LINES_BEFORE - 1, lineterm="")
    lines = [
        " ..." if line.startswith("@@") else line[0] + _clipped(line[1:], skipped)
        for line in islice(diff, 3, 3 + _LINES_SHOWN)
    ]
    return [*lines, " ..."] if next(diff, None) else lines


def bytes_diff(real: BinaryIO, cached: BinaryIO, offset: int) -> list[str]:
    lines = []
    for sign, file in (("-", real), ("+", cached)):
        file.seek(offset)
        lines.append(sign + (file.read(_BYTES_SHOWN).hex(" ") or "(the end)"))
    return lines


def last_lines(paths: Iterable[bytes]) -> list[str]:
    """The end of what a command printed."""
    lines: list[str] = []
    for path in paths:
        with open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _BLOCK, 0))
            lines += as_text(file.read()).splitlines()[-_LINES_SHOWN // 2 :]
    return [_clipped(line, 0) for line in lines]


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _lines(text: str) -> list[str]:
    *lines, rest = text.split("\n", _LINES_COMPARED)
    is_unended = rest and len(lines) < _LINES_COMPARED
    return [*lines, f"{rest} (no newline)"] if is_unended else lines


def _clipped(line: str, skipped: int) -> str:
    if skipped and len(line) > _WIDTH:
        line = "..." + line[skipped:]
    return line if len(line) <= _WIDTH else line[:_WIDTH] + "..."
