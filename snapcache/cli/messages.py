"""snapcache's own lines, on stderr."""

from __future__ import annotations

import os

from snapcache_store.files import write_all


def printable(text: str | bytes) -> str:
    """Escape controls and undecodable bytes, so that a file's name can't drive the terminal."""
    text = os.fsdecode(text)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escape(letter) for letter in text)


def say(text: str) -> None:
    try:
        write_all(2, os.fsencode(f"snapcache: {printable(text)}\n"))
    except OSError:
        pass  # a closed stderr is no reason to fail


def _escape(letter: str) -> str:
    if "\udc80" <= letter <= "\udcff":
        return f"\\x{ord(letter) - 0xDC00:02x}"
    return letter.encode("unicode_escape").decode()
