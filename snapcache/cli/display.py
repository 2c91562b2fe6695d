"""Results on stdout: JSON, tables and progress. Colour and motion are for terminals only."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from snapcache.wording import printable

# A task that ends sooner than this shows no progress, and so need not load rich.
_PATIENT_SECONDS = 0.5


def print_json(value: object) -> None:
    """Bytes become text; any that are not UTF-8 appear as lone surrogates, as in Python."""
    print(json.dumps(value, indent=2, default=os.fsdecode))


def print_line(text: str = "") -> None:
    print(printable(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | bytes]]) -> None:
    """In a pipe, cells are separated by tabs and never cut."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        for row in (headers, *cells):
            print("\t".join(row))
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False
    )
    for row in cells:
        table.add_row(*map(Text, row))
    Console(color_system=None if os.environ.get("NO_COLOR") else "auto").print(table)


@contextmanager
def progress(label: str, *, quiet: bool = False) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of bytes that is done. It starts no thread."""
    if quiet or not os.isatty(2):
        yield lambda size: None
        return
    bar = _Bar(printable(label))
    try:
        yield bar.advance
    finally:
        bar.stop()


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


class _Bar:
    def __init__(self, label: str) -> None:
        self._label = label
        self._done = 0
        self._due = time.monotonic() + _PATIENT_SECONDS
        self._show: Callable[[], None] | None = None
        self.stop: Callable[[], None] = lambda: None

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() >= self._due:
            self._show = self._show or self._start()
            self._show()
            self._due = time.monotonic() + 0.1

    def _start(self) -> Callable[[], None]:
        from rich.console import Console
        from rich.progress import FileSizeColumn, Progress, SpinnerColumn, TextColumn

        bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            FileSizeColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
        )
        task = bar.add_task(self._label, total=None)
        bar.start()
        self.stop = bar.stop
        return lambda: bar.update(task, completed=self._done, refresh=True)
