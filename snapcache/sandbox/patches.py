"""A sandbox's changes, in the format of `git diff --binary`."""

from __future__ import annotations

import base64
import difflib
import hashlib
import os
import stat
import string
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from snapcache.errors import SnapcacheError
from snapcache.sandbox.providers.contents import mode_at
from snapcache.sandbox.providers.contract import Storage
from snapcache.sandbox.providers.instance import Original

MAX_PATCH_INPUT = 256 << 20
_CONTEXT = 3
# difflib takes up to the product of the two numbers of lines. Past this, all are replaced.
_MOST_PAIRS = 100_000_000
_LINK_MODE = b"120000"
_LENGTH_LETTERS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def patch_of(
    paths: Sequence[bytes], originals: Mapping[bytes, Original], storage: Storage
) -> bytes:
    parts, room = [], MAX_PATCH_INPUT

    @cache
    def mode_of(path: bytes) -> int:
        """0 if the path is missing, or leads through a link."""
        parent = os.path.dirname(path)
        return mode_at(storage, path) if not parent or stat.S_ISDIR(mode_of(parent)) else 0

    for path in paths:
        mode, now = mode_of(path), None
        if stat.S_ISLNK(mode):
            now = Original(True, mode, storage.readlink(path))
        elif stat.S_ISREG(mode):
            now = Original(False, mode, storage.read(path, 0, room + 1))
        if (room := room - len(now.content if now else b"")) < 0:
            raise SnapcacheError(
                f"the changed files hold more than {MAX_PATCH_INPUT >> 20} MiB, too much for a "
                "patch; name some paths, as in diff(['src']), or use `apply`"
            )
        parts.append(file_patch(path, originals.get(path), now))
    return b"".join(parts)


def file_patch(path: bytes, was: Original | None, now: Original | None) -> bytes:
    """Empty if git would see no change: of a mode it keeps only the owner's `x`."""
    if was and now and was.is_link != now.is_link:
        return file_patch(path, was, None) + file_patch(path, None, now)
    old, new = (side.content if side else b"" for side in (was, now))
    old_mode, new_mode = _mode(was), _mode(now)
    if (old_mode, old) == (new_mode, new):
        return b""
    names = _quoted(b"a/" + path), _quoted(b"b/" + path)
    lines = [b"diff --git %s %s\n" % names]
    if not was or not now:
        lines.append(
            b"new file mode %s\n" % new_mode if now else b"deleted file mode %s\n" % old_mode
        )
    elif old_mode != new_mode:
        lines.append(b"old mode %s\nnew mode %s\n" % (old_mode, new_mode))
    if old == new and was and now:
        return b"".join(lines)
    same_mode = b" " + old_mode if old_mode == new_mode else b""
    lines.append(b"index %s..%s%s\n" % (_object_id(was), _object_id(now), same_mode))
    if b"\0" in old or b"\0" in new:
        lines += (b"GIT binary patch\n", *_literal(new), *_literal(old))
    elif old != new:
        ends = (names[0] if was else b"/dev/null", names[1] if now else b"/dev/null")
        lines += (b"--- %s\n+++ %s\n" % ends, *_hunks(_lines(old), _lines(new)))
    return b"".join(lines)


def _mode(side: Original | None) -> bytes:
    if side is None:
        return b""
    return _LINK_MODE if side.is_link else b"100755" if side.mode & 0o100 else b"100644"


def _object_id(side: Original | None) -> bytes:
    if side is None:
        return b"0" * 40
    blob = b"blob %d\0%s" % (len(side.content), side.content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest().encode()


def _quoted(name: bytes) -> bytes:
    def is_plain(byte: int) -> bool:
        return 0x20 <= byte < 0x7F and byte not in b'"\\'

    if all(map(is_plain, name)) and b" " not in name:
        return name
    return b'"%s"' % b"".join(bytes([b]) if is_plain(b) else b"\\%03o" % b for b in name)


def _lines(content: bytes) -> list[bytes]:
    """Only LF ends one."""
    *whole, last = content.split(b"\n")
    unended = [last + b"\n\\ No newline at end of file\n"] if last else []
    return [line + b"\n" for line in whole] + unended


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    head, tail = _shared_start(old, new), _shared_start(old[::-1], new[::-1])
    tail = min(tail, len(old) - head, len(new) - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    middle = [("replace", 0, old_end - head, 0, new_end - head)]
    if (old_end - head) * (new_end - head) <= _MOST_PAIRS:
        middle = [
            *difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        ]
    edits = [[at + head for at in span] for tag, *span in middle if tag != "equal"]
    first = 0
    for last, edit in enumerate(edits):
        if last + 1 == len(edits) or edits[last + 1][0] - edit[1] > 2 * _CONTEXT:
            yield from _hunk(old, new, edits[first : last + 1])
            first = last + 1


def _hunk(old: list[bytes], new: list[bytes], edits: list[list[int]]) -> Iterator[bytes]:
    """Each edit has a start and an end in `old`, and the same in `new`."""
    before, after = min(edits[0][0], _CONTEXT), min(len(old) - edits[-1][1], _CONTEXT)
    spans = [(edits[0][side] - before, edits[-1][side + 1] + after) for side in (0, 2)]
    numbers = (n for start, end in spans for n in (start + (end > start), end - start))
    yield b"@@ -%d,%d +%d,%d @@\n" % tuple(numbers)
    at = spans[0][0]
    for start, end, new_start, new_end in edits:
        yield from (b" " + line for line in old[at:start])
        yield from (b"-" + line for line in old[start:end])
        yield from (b"+" + line for line in new[new_start:new_end])
        at = end
    yield from (b" " + line for line in old[at : spans[0][1]])


def _shared_start(old: list[bytes], new: list[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(old), len(new)))


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed, most = zlib.compress(content), len(_LENGTH_LETTERS)
    for start in range(0, len(packed), most):
        piece = packed[start : start + most]
        yield b"%c%s\n" % (_LENGTH_LETTERS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"
