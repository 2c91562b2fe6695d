"""Reads what a command changed from an overlay's upper layer."""

from __future__ import annotations

import errno
import os
import stat

from snapcache.backends.stack import Stack
from snapcache.paths import within_any
from snapcache.writing.entries import Loans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Container, Iterator, Sequence

    from snapcache.backends.contract import Difference
    from snapcache.backends.stack import Layer

OPAQUE = "user.overlay.opaque"
# The name of what is being removed from an upper layer. A kill may leave it.
DISCARDED = b".snapcache-applied"


def read_upper(upper: bytes, lower: Stack, skipped: Container[bytes] = ()) -> list[Difference]:
    """Whiteouts and opaque folders become a deletion of each path of `lower` that they hide."""
    differences: list[Difference] = [(b".", upper)]
    with Loans() as lent:
        # Paths to read, the next one last, each with whether its folder hides the lower one.
        pending = [(name, False) for name in sorted(os.listdir(upper), reverse=True)]
        while pending:
            path, is_hiding = pending.pop()
            if path in skipped or path.endswith(DISCARDED):
                continue
            source = upper + b"/" + path
            try:
                status = os.lstat(source)
                if is_folder := stat.S_ISDIR(status.st_mode):
                    lent.add(source)
                    children = {path + b"/" + name for name in os.listdir(source)}
            except (FileNotFoundError, NotADirectoryError):
                continue  # a sandbox's command is still at work
            if is_whiteout(status):
                differences += _deletions(lower, path)
                continue
            differences.append((path, source))
            if not is_folder:
                differences += ((child, None) for child, _ in lower.walk(path))
                continue
            if is_hiding := is_hiding or is_opaque(source):
                for child in sorted(lower.entries(path).keys() - children):
                    differences += _deletions(lower, child)
            pending += ((child, is_hiding) for child in sorted(children, reverse=True))
    return differences


def with_sealed(
    differences: Sequence[Difference],
    sealed: Sequence[Layer],
    beneath: Stack,
    skipped: Collection[bytes],
) -> list[Difference]:
    """From the upper's differences to those of the sealed layers and the upper together."""
    merged: dict[bytes, bytes | None] = {}
    for layer in sealed:
        merged |= dict.fromkeys(layer.removed)
        merged |= {path: entry.path for path, entry in Stack(layer.folder, (), skipped).walk(b"")}
    merged |= differences[1:]
    real = (
        (path, source)
        for path, source in sorted(merged.items())
        if source or (beneath.find(path) and not within_any(path, skipped))
    )
    return [differences[0], *real]


def _deletions(lower: Stack, path: bytes) -> Iterator[Difference]:
    yield path, None
    yield from ((child, None) for child, _ in lower.walk(path))


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def is_opaque(folder: bytes) -> bool:
    try:
        return os.getxattr(folder, OPAQUE) == b"y"
    except OSError as error:
        # Taken for a plain folder, an opaque one would keep what the command deleted.
        if error.errno == errno.EIO:
            raise
        return False
