"""Finds the files of a layer that hold a root, and whether another root may take its place."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase, translate
from stat import S_ISLNK, S_ISREG

from snapcache.capture.tools import bytecode, installers, plug_and_play
from snapcache.forks.installer_caches import output_root
from snapcache.forks.setup.steps import GIT_CONFIG, Installed
from snapcache.paths import within_any
from snapcache.records.contents import COMPRESSED
from snapcache.records.roots import NOWHERE, Roots, has_trace, has_word
from snapcache.records.terms import Terms

_PIECE = 1 << 20
_LARGEST_TEXT = 16 << 20
_SHORTEST_TELLING_NAME = 3
_REWRITABLE = [glob for installer in installers.INSTALLERS for glob in installer.rewritable]
_NAMED = [glob for installer in installers.INSTALLERS for glob in installer.named_after_folder]


def find_holders(
    view: bytes, paths: Collection[bytes], roots: Roots, installed: Installed
) -> Terms:
    """Notes them in `installed`. The terms say which of them bind the record."""
    bound, holders, compiled = ["", ""], [], set()
    outputs = {path for path in installed.outputs if output_root(path)}
    present = [(index, root) for index, root in enumerate(roots) if root]
    for path in sorted(paths):
        text, pieces = _read(view + b"/" + path)
        if path.endswith(bytecode.ENDING):
            if roots.workspace in text:
                compiled.add(path.partition(b"/")[0])
            continue
        held = [i for i, root in present if has_trace(pieces or [text], root)]
        if (held and path != GIT_CONFIG) or os.path.basename(path) in plug_and_play.MAPS:
            holders.append(path)
        if held and (os.path.islink(view + b"/" + path) or _is_rewritable(path, text)):
            held = [i for i in held if has_trace([roots.moved(text, NOWHERE)], roots[i])]
        # Packages bring archives of their own, so only a generated one is suspect.
        if text.startswith(COMPRESSED) and not within_any(path, outputs):
            bound = [
                cause or f"{os.fsdecode(path)} is compressed, and may hold that path"
                for cause in bound
            ]
        for index in (*held, *(i for i, root in present if has_trace([b"/" + path], root))):
            bound[index] = bound[index] or f"{os.fsdecode(path)} holds that path"
    installed.holders, installed.compiled = holders, sorted(compiled)
    terms = Terms()
    terms.bound, terms.is_layered = (bound[0], bound[1]), True
    return terms


def holder_of_name(
    view: bytes,
    layered: Iterable[bytes],
    roots: Roots,
    installed: Installed,
    inputs: Iterable[bytes],
) -> str:
    """An installer names some things after the workspace's folder.

    `inputs` are the whole paths of files that may explain that.
    """
    name, made = os.path.basename(roots.workspace), {*installed.made, *installed.changed}
    if len(name) < _SHORTEST_TELLING_NAME:
        return ""
    named = re.compile(b"|".join(os.fsencode(translate(os.fsdecode(glob))) for glob in _NAMED))
    generated = {path for path in layered if within_any(path, made) and not output_root(path)} - {
        GIT_CONFIG
    }
    for path in sorted({*generated, *(path for path in layered if named.match(b"/" + path))}):
        if has_word([path, b"\n", roots.hidden(_read(view + b"/" + path)[0])], name):
            is_explained = any(has_word([_read(each)[0]], name) for each in inputs)
            return "" if is_explained else f"{os.fsdecode(path)} holds that folder's name"
    return ""


def _is_rewritable(path: bytes, text: bytes) -> bool:
    is_text = bool(text) and b"\0" not in text
    return is_text and any(fnmatchcase(b"/" + path, glob) for glob in _REWRITABLE)


class _Pieces:
    """A large file, which can be read more than once."""

    def __init__(self, path: bytes) -> None:
        self._path = path

    def __iter__(self) -> Iterator[bytes]:
        with open(self._path, "rb", buffering=0) as file:
            while piece := file.read(_PIECE):
                yield piece


def _read(path: bytes) -> tuple[bytes, _Pieces | None]:
    """A link's text or a file's bytes; or else its pieces, if it is large."""
    try:
        status = os.lstat(path)
        if S_ISLNK(status.st_mode):
            return os.readlink(path), None
        if not S_ISREG(status.st_mode):
            return b"", None
        if status.st_size > _LARGEST_TEXT:
            return b"", _Pieces(path)
        with open(path, "rb", buffering=0) as file:
            return file.readall(), None
    except FileNotFoundError:
        return b"", None
