"""Numbers and names as a message gives them."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def own_line(text: str) -> bytes:
    """A line of snapcache's own, to stand among those of a command."""
    return os.fsencode(f"snapcache: {printable(text)}\n")


def printable(text: str | bytes) -> str:
    """Escape controls and undecodable bytes, so that a file's name can't drive the terminal."""
    text = os.fsdecode(text)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escape(letter) for letter in text)


def _escape(letter: str) -> str:
    if "\udc80" <= letter <= "\udcff":
        return f"\\x{ord(letter) - 0xDC00:02x}"
    return letter.encode("unicode_escape").decode()


def command_line(argv: Iterable[bytes]) -> str:
    import shlex

    return shlex.join(map(os.fsdecode, argv))


def setting_line(name: str, texts: Iterable[str]) -> str:
    """A list to paste into the settings. A JSON string is a TOML one too."""
    import json

    return f"`{name} = {json.dumps(list(texts), ensure_ascii=False)}` to snapcache.toml"
