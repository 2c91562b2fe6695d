"""Writes a compiler's list of dependencies as it would have in another checkout, byte for byte."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.roots import Roots

# gcc's and clang's: the column that a name may not pass, and what goes before one that would.
_STYLES = ((73, b" \\\n ", 1), (73, b" \\\n  ", 3))
_ESCAPED = b" \t\n#$:\\"


def moved_depfile(text: bytes, old: Roots, new: Roots) -> bytes | None:
    """None if it can't be told where the compiler would break its lines."""
    moved = old.moved(text, new)
    if moved == text:
        return text
    if any(byte in _ESCAPED for byte in b"".join((*old, *new))):
        return None
    if list(map(len, old)) == list(map(len, new)):
        return moved
    results = {_wrapped(moved, *style) for style in _STYLES if _wrapped(text, *style) == text}
    return results.pop() if len(results) == 1 else None


def _wrapped(text: bytes, width: int, line_break: bytes, indent: int) -> bytes:
    lines = []
    for line in text.replace(b"\\\n", b" ").split(b"\n"):
        first, *names = line.split() or [b""]
        pieces, column = [first], len(first)
        for name in names:
            fits = column + 1 + len(name) <= width
            pieces += (b" " if fits else line_break), name
            column = (column + 1 if fits else indent) + len(name)
        lines.append(b"".join(pieces))
    return b"\n".join(lines)
