"""Reads what a command changed from an overlay's upper layer."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from snapcache.backends.contract import Difference
    from snapcache.backends.stack import Stack

OPAQUE = "user.overlay.opaque"


def read_upper(upper: bytes, lower: Stack) -> list[Difference]:
    """Whiteouts and opaque folders become a deletion of each path of `lower` that they hide."""
    return [(b".", upper), *_read_folder(upper, lower, b"", hides_lower=False)]


def _read_folder(
    upper: bytes, lower: Stack, prefix: bytes, *, hides_lower: bool
) -> Iterator[Difference]:
    names = sorted(os.listdir(upper + b"/" + prefix))
    if hides_lower:
        for path in sorted(lower.entries(prefix[:-1]).keys() - {prefix + name for name in names}):
            yield from _deletions(lower, path)
    for name in names:
        path = prefix + name
        source = upper + b"/" + path
        status = os.lstat(source)
        if is_whiteout(status):
            yield from _deletions(lower, path)
            continue
        yield path, source
        if stat.S_ISDIR(status.st_mode):
            with Readable(source):
                hides = hides_lower or is_opaque(source)
                yield from _read_folder(upper, lower, path + b"/", hides_lower=hides)
        else:
            yield from ((child, None) for child, _ in lower.walk(path))


class Readable:
    """Lends us access to a file or folder of ours whose mode denies it."""

    def __init__(self, path: bytes) -> None:
        self._path = path
        self._mode = os.lstat(path).st_mode
        self._needed = 0o500 if stat.S_ISDIR(self._mode) else 0o400

    def __enter__(self) -> None:
        if self._mode & self._needed != self._needed:
            os.chmod(self._path, stat.S_IMODE(self._mode) | self._needed)

    def __exit__(self, *_: object) -> None:
        if self._mode & self._needed != self._needed:
            os.chmod(self._path, stat.S_IMODE(self._mode))


def _deletions(lower: Stack, path: bytes) -> Iterator[Difference]:
    yield path, None
    yield from ((child, None) for child, _ in lower.walk(path))


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def is_opaque(folder: bytes) -> bool:
    try:
        return os.getxattr(folder, OPAQUE) == b"y"
    except OSError:
        return False
