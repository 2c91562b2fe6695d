"""The roots, which are the workspace and the home folder, and what counts as a mention of one.

A *mention* is surely the root, and another root may take its place. A *trace* may be the root in
any spelling, and binds a record.
"""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple
from snapcache.paths import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

_LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_IN_A_WORD = _LETTERS + b"0123456789_"
_IN_A_NAME = _IN_A_WORD + b"-+@~" + bytes(range(128, 256))
# After these a slash goes on with a longer path, as in ./app, $(OUT)/app or */app.
_BEFORE_A_TAIL = _IN_A_NAME + b"./)}]*\\%"
_LONGEST_OPTION = 16
_LAST_PLACE = b":/node_modules"
_SLASH = rb"(?:/|%2[fF]|\\(?:u00|x)2[fF]|&#x2[fF];|&#47;)"
_SEPARATOR = rb"(?:%\w\w|\\u\w{4}|\\x\w\w|\\\d{3}|&#?\w{2,6};|[^a-zA-Z0-9]){1,24}?"
# Escapes make no byte longer than this.
_MOST_GROWTH = 8


class Roots(NamedTuple):
    """An empty one is no root."""

    workspace: bytes
    home: bytes = b""

    def hidden(self, text: bytes) -> bytes:
        """The same in every checkout. No argument or variable can hold the marks."""
        return self.moved(text, _MARKS)

    def moved(self, text: bytes, new: Roots) -> bytes:
        """With the new roots wherever it mentions these."""
        if b"/" not in text or (
            self.workspace not in text and not (self.home and self.home in text)
        ):
            return text
        if _LAST_PLACE in text and (places := _places_of_modules(self.workspace)) in text:
            pieces = [self.moved(piece, new) for piece in text.split(places)]
            return _places_of_modules(new.workspace).join(pieces)
        # The workspace may be within the home folder, so it has the first claim.
        pieces = _split(text, self.workspace)
        if self.home and new.home:
            pieces = [new.home.join(_split(piece, self.home)) for piece in pieces]
        return new.workspace.join(pieces)

    def left_for(self, new: Roots) -> list[bytes]:
        """Those that the new ones differ from."""
        return [old for old, other in zip(self, new, strict=True) if old and other and old != other]


_MARKS = Roots(b"\0w", b"\0h")
# They stand in for new roots, in a search for what a move would leave of the old ones.
NOWHERE = Roots(b"/!", b"/!")
_traces: dict[bytes, tuple[Callable[[bytes], object], bytes]] = {}
_real_homes: dict[bytes, bool] = {}


def roots_of(workspace: bytes, environment: Mapping[bytes, bytes]) -> Roots:
    """A home that is reached through a link is no root, since a trace holds only real paths."""
    home = environment.get(b"HOME", b"").rstrip(b"/")
    if home[:1] != b"/" or is_within(home, workspace):
        return Roots(workspace, b"")
    if home not in _real_homes:
        _real_homes[home] = os.path.realpath(home) == home
    return Roots(workspace, home if _real_homes[home] else b"")


def _places_of_modules(workspace: bytes) -> bytes:
    """The node_modules of each folder from there up. pnpm's shims put them all in $NODE_PATH."""
    names = workspace.split(b"/")
    folders = [b"/".join(names[:count]) for count in range(len(names), 0, -1)]
    return b":".join(folder + _LAST_PLACE[1:] for folder in folders)


def _split(text: bytes, root: bytes) -> list[bytes]:
    pieces, start = [], 0
    at = text.find(root) if len(root) > 1 else -1
    while at >= 0:
        end = at + len(root)
        if _begins_path(text, at) and _ends_name(text, end):
            pieces.append(text[start:at])
            start = end
        at = text.find(root, max(at + 1, start))
    return [*pieces, text[start:]]


def _begins_path(text: bytes, at: int) -> bool:
    if not at or text[at - 1] not in _BEFORE_A_TAIL:
        return True
    before = text[max(at - _LONGEST_OPTION, 0) : at]
    # As in -I/app, file:///app, and after a terminal's code for a colour.
    rest = before.rstrip(_LETTERS)
    is_option = rest != before and rest[-1:] == b"-" and rest[-2:-1] in b" \t\n\"',="
    is_coloured = before[-1:] == b"m" and before[:-1].rstrip(b"0123456789;").endswith(b"\x1b[")
    return is_option or is_coloured or before.endswith(b"file://")


def _ends_name(text: bytes, end: int) -> bool:
    """A full stop may end a sentence."""
    after = text[end : end + 2].removeprefix(b".")
    return not after or after[0] not in _IN_A_NAME


def has_trace(pieces: Iterable[bytes], root: bytes) -> bool:
    """Whether the root's names occur in a row, however the rest of it is escaped or replaced."""
    if root not in _traces:
        _traces[root] = _trace_finder(root)
    search, longest = _traces[root]
    windows = _windows(pieces, _MOST_GROWTH * len(root))
    return any(longest in window and search(window) for window in windows)


def _trace_finder(root: bytes) -> tuple[Callable[[bytes], object], bytes]:
    """A search, and the longest name, without which it need not be made."""
    import re

    names = re.findall(rb"[a-zA-Z0-9]+", root) or [b""]
    # One name alone is any word, unless a slash comes before it.
    alone = (_SLASH if root[1:].startswith(names[0]) else b"") + names[0]
    pattern = _SEPARATOR.join(names) if len(names) > 1 else alone
    return re.compile(pattern + rb"(?=[^a-zA-Z0-9_])").search, max(names, key=len)


def has_word(pieces: Iterable[bytes], word: bytes, unless_after: bytes = b"") -> bool:
    """Whether it occurs other than as part of a longer word."""
    for window in _windows(pieces, len(word) + 1):
        at = window.find(word, 1)
        while 0 < at < len(window) - len(word):
            before, after = window[at - 1], window[at + len(word)]
            if before not in _IN_A_WORD + unless_after and after not in _IN_A_WORD:
                return True
            at = window.find(word, at + 1)
    return False


def _windows(pieces: Iterable[bytes], overlap: int) -> Iterator[bytes]:
    """The whole begins and ends with a NUL."""
    window = b"\0"
    for piece in pieces:
        yield (window := window[-overlap:] + piece)
    yield window[-overlap:] + b"\0"
