"""Points a copy's scripts and links, such as a venv's, at the folder where the copy now is."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable

_LARGEST_TEXT = 16 << 20


def rebased(path: bytes, old: bytes, new: bytes) -> bytes:
    """The same place within `new`, if the path is within `old`."""
    # One may lie within the other, and then the inner one counts.
    for root in sorted((old, new), key=len, reverse=True):
        if (path + b"/").startswith(root + b"/"):
            return new + path[len(root) :]
    return path


def rewrite_path(root: bytes, paths: Iterable[bytes], old: bytes, new: bytes) -> list[bytes]:
    """Replace `old` in these files below `root`. Returns those that are binary, and so keep it."""
    # `new` may begin with `old`, and must stay as it is where it stands already.
    either = b"|".join(map(re.escape, sorted((old, new), key=len, reverse=True)))
    pattern = re.compile(rb"(?:%s)(?![\w-]|\.\w)" % either)
    kept = []
    for path in paths:
        target = root + b"/" + path
        # Python gives bytecode the path that it finds it at.
        if path.endswith(b".pyc") or not _is_plainly_within(root, path):
            continue
        status = os.lstat(target)
        if stat.S_ISLNK(status.st_mode):
            text = pattern.sub(lambda _: new, os.readlink(target))
            os.unlink(target)
            os.symlink(text, target)
        elif stat.S_ISREG(status.st_mode):
            with open(target, "rb") as file:
                text = file.read(_LARGEST_TEXT)
            if b"\0" in text or status.st_size > _LARGEST_TEXT:
                kept.append(path)
                continue
            # A new file: an installer may have linked the old one to its store.
            os.unlink(target)
            with open(target, "xb") as file:
                file.write(pattern.sub(lambda _: new, text))
            os.chmod(target, stat.S_IMODE(status.st_mode))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    return kept


def _is_plainly_within(root: bytes, path: bytes) -> bool:
    folder = os.path.dirname(os.path.realpath(root) + b"/" + path)
    return os.path.realpath(folder) == folder and os.path.lexists(root + b"/" + path)
