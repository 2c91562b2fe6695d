"""Finds questions to the terminal in a log. After a replay, the answers would go to the shell."""

import re
from collections.abc import Iterable

_QUERY = (
    # Status and cursor, device attributes, version, keyboard, modes, the window's size and title.
    rb"\x1b\[(\??\d+n|[>=]?0?c|>0?q|\?u|\??\d+\$p|(1[1345689]|2[01])(;\d+)?t|\?[\d;]+[mS])"
    # Colours and the clipboard; settings and capabilities; the old ways of asking who is there.
    rb"|\x1b\][\d;a-z]*;\?|\x1bP[$+]q|\x1b_G[^\x1b]*a=q|\x1bZ"
)
_LONGEST = 64


def has_query(pieces: Iterable[bytes]) -> bool:
    window = b""
    for piece in pieces:
        window = window[-_LONGEST:] + piece
        if b"\x1b" in window and re.search(_QUERY, window):
            return True
    return False
