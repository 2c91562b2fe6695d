"""Reads what a command changed from an overlay's upper layer."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from snapcache.backends.contract import Difference


def read_upper(upper: bytes, lower: bytes) -> list[Difference]:
    """Whiteouts and opaque folders become a deletion of each path of `lower` that they hide."""
    return [(b".", upper), *_read_folder(upper, lower, b"", hides_lower=False)]


def _read_folder(
    upper: bytes, lower: bytes, prefix: bytes, *, hides_lower: bool
) -> Iterator[Difference]:
    names = sorted(os.listdir(upper + b"/" + prefix))
    if hides_lower:
        for name in sorted(set(_names_in(lower, prefix[:-1])) - set(names)):
            yield from _deletions(lower, prefix + name)
    for name in names:
        path = prefix + name
        source = upper + b"/" + path
        status = os.lstat(source)
        if stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
            yield from _deletions(lower, path)
            continue
        yield path, source
        if stat.S_ISDIR(status.st_mode):
            with Readable(source):
                hides = hides_lower or _is_opaque(source)
                yield from _read_folder(upper, lower, path + b"/", hides_lower=hides)
        else:
            for child in _names_in(lower, path):
                yield from _deletions(lower, path + b"/" + child)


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


def _deletions(lower: bytes, path: bytes) -> Iterator[Difference]:
    yield path, None
    for name in _names_in(lower, path):
        yield from _deletions(lower, path + b"/" + name)


def _names_in(lower: bytes, path: bytes) -> list[bytes]:
    """Empty unless the path is a folder that is reached through no link."""
    folder = lower + b"/" + path
    if (
        not os.path.isdir(folder)
        or os.path.realpath(folder) != os.path.realpath(lower) + b"/" + path
    ):
        return []
    return sorted(os.listdir(folder))


def _is_opaque(folder: bytes) -> bool:
    try:
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    except OSError:
        return False
