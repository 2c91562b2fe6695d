"""Makes a guest's outputs under the spare names of a transaction."""

from __future__ import annotations

import errno
import os

from snapcache.records.record import HARD_LINK
from snapcache.writing.attributes import read_attributes, write_attributes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from snapcache.records.record import Change
    from snapcache.records.replay.change_writer import ChangeWriter

# A mount lies between, the file has too many links, or the file system has none.
_LINK_REFUSALS = (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.ENOTSUP)


class Staging:
    """`root` ends in a slash. Hard links and times wait for `complete`, when all else is made."""

    def __init__(self, root: bytes, writer: ChangeWriter, mtimes: Mapping[bytes, int]) -> None:
        self._root = root
        self._writer = writer
        self._mtimes = mtimes
        self._staged: dict[bytes, bytes] = {}
        self._links: list[Change] = []

    def maker(self, changes: list[Change], original: bytes = b"") -> Callable[[bytes], None]:
        """The first change is the top of the others. It gets the attributes of `original`."""

        def make(top: bytes) -> None:
            start = len(changes[0].path)
            self._staged |= {one.path: top + one.path[start:] for one in changes}
            self._links += [one for one in changes if one.action == HARD_LINK]
            self._writer.place(
                (one._replace(path=self._staged[one.path]), 0, False)
                for one in changes
                if one.action != HARD_LINK
            )
            if original:
                write_attributes(top, read_attributes(original))

        return make

    def complete(self) -> None:
        linked = set()
        for path, _, _, other, _ in self._links:
            # A file that is right already, or is no output, stays in its place.
            if _link_or_copy(self._staged.get(other, self._root + other), self._staged[path]):
                linked.add(path)
        for path, time_ns in self._mtimes.items():
            # Through a link, the time would reach a file that stays before the write is committed.
            if path in self._staged and path not in linked:
                os.utime(self._staged[path], ns=(time_ns, time_ns), follow_symlinks=False)


def _link_or_copy(source: bytes, target: bytes) -> bool:
    """False for a copy. The guest was told that the link is made, so it is too late to refuse."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _LINK_REFUSALS:
            raise
        import shutil

        shutil.copy(os.fsdecode(source), os.fsdecode(target), follow_symlinks=False)
        return False
    return True
