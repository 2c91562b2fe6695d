"""The names that a second version of a path gets."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

CONFLICT_SUFFIX = b".snapcache-conflict"
# With a number and the suffix, a name must fit in 255 bytes.
_LONGEST_STEM = 220


def conflict_names(path: bytes) -> Iterator[bytes]:
    """Without end, in the order in which to try them."""
    folder, name = os.path.split(path)
    stem, number = os.path.join(folder, name[:_LONGEST_STEM]), 1
    yield stem + CONFLICT_SUFFIX
    while number := number + 1:
        yield b"%s.%d%s" % (stem, number, CONFLICT_SUFFIX)
