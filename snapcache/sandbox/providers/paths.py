"""From a caller's path to one that a storage takes."""

from __future__ import annotations

import errno
import os
import stat

from snapcache.errors import UsageError
from snapcache.sandbox.providers.contract import Storage

StrPath = str | os.PathLike[str]

# Both leave room for the root's own path, within the limits of the store and the kernel.
MAX_DEPTH = 200
MAX_LENGTH = 3000
_MAX_LINKS_FOLLOWED = 40


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def encoded(text: StrPath, what: str) -> bytes:
    try:
        data = os.fsencode(text)
    except (TypeError, UnicodeError):
        raise UsageError(f"{what} must be text, not {text!r:.80}") from None
    if b"\0" in data:
        raise UsageError(f"{what} must not hold a NUL character: {text!r:.80}")
    return data


def existing_folder(path: StrPath) -> bytes:
    """The real path of a folder of the host."""
    spelled = encoded(path, "a folder")
    if not os.path.isdir(spelled):
        raise UsageError(f"{os.fspath(path)!r} is not a folder; name one that exists")
    return os.path.realpath(spelled)


def normalise(path: StrPath, cwd: bytes) -> bytes:
    """By spelling alone. `/` is the sandbox's root, and `..` stops there."""
    spelled = encoded(path, "a path")
    if not spelled:
        raise failure(errno.ENOENT)
    names: list[bytes] = []
    for name in os.path.join(cwd, spelled).split(b"/"):
        if name == b"..":
            del names[-1:]
        elif name not in (b"", b"."):
            names.append(name)
    return _joined(names)


def resolve(storage: Storage, root: bytes, path: bytes, *, follow: bool) -> bytes:
    """Follow links as the kernel would for a command that finds the sandbox at `root`.

    The last name need not exist. A link that leaves the sandbox is refused: clamped, it would name
    another file than a command gets.
    """
    pending, links = _reversed_names(path), 0
    reached: list[bytes] = []
    while pending:
        name = pending.pop()
        if name == b"..":
            if not reached:
                raise _leads_outside()
            reached.pop()
        elif name != b".":
            here = _joined([*reached, name])
            try:
                mode = storage.lstat(here).st_mode if pending or follow else 0
            except FileNotFoundError:
                if pending:
                    raise
                return here
            if stat.S_ISLNK(mode):
                if (links := links + 1) > _MAX_LINKS_FOLLOWED:
                    raise failure(errno.ELOOP)
                text = storage.readlink(here)
                if text.startswith(b"/"):
                    reached, text = [], _below(root, text)
                # A last slash demands a folder.
                pending += _reversed_names(text + b"." if text.endswith(b"/") else text)
            elif pending and not stat.S_ISDIR(mode):
                raise failure(errno.ENOTDIR)
            else:
                reached.append(name)
    return _joined(reached)


def join(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder and name else folder or name


def _below(root: bytes, text: bytes) -> bytes:
    prefix = root.rstrip(b"/")
    if not (text + b"/").startswith(prefix + b"/"):
        raise _leads_outside()
    return text[len(prefix) :]


def _leads_outside() -> OSError:
    return OSError(errno.EACCES, "A link leads outside the sandbox")


def _reversed_names(path: bytes) -> list[bytes]:
    return list(filter(None, path.split(b"/")))[::-1]


def _joined(names: list[bytes]) -> bytes:
    path = b"/".join(names)
    if len(names) > MAX_DEPTH or len(path) > MAX_LENGTH:
        raise failure(errno.ENAMETOOLONG)
    return path
