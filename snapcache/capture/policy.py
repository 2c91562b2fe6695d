"""Tells which paths are neither input nor change, from the lists and the user's additions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from snapcache.capture.tools.programs import ANY_PROGRAM, Programs
from snapcache.named_tuple import NamedTuple
from snapcache.paths import is_within
from snapcache.records.roots import roots_of
from snapcache.records.task import Task
from snapcache.records.variables import visible_variables
from snapcache.tracing.trace import EXECUTED, HANDLES_CACHES, UNLINKED, WRITTEN, Touch

_ANYWHERE = b"**"
_WILD = bytes.maketrans(b"?[", b"**")


class Root(NamedTuple):
    """An ignored path's top, and the role of its strangers: the programs that don't own it."""

    path: bytes
    stranger: int


class Policy:
    """`workspace` is where the command finds it."""

    def __init__(self, task: Task, workspace: bytes) -> None:
        options = task.options
        self._workspace = workspace
        self._environment = visible_variables(task.environment, options)
        programs = Programs(options, roots_of(workspace, task.environment))
        self.classify = programs.classify
        # A folder, or _ANYWHERE -> patterns of ignored names in it, each with its strangers' role.
        self._ignored: dict[bytes, list[tuple[bytes, int]]] = {}
        # The folders above a tool's cache, which the tool makes on first use.
        self._holders: dict[bytes, int] = {}
        # How the paths of such folders end, for caches that may be anywhere.
        self._holder_endings: set[bytes] = set()
        self._roots: dict[bytes, Root | None] = {b"": None}
        # By folder: its ignored names, and those of them that are globs.
        self._patterns: dict[bytes, tuple[dict[bytes, int], list[tuple[bytes, int]]]] = {}

        self._real_folders: dict[bytes, bytes] = {}
        for cache, stranger in programs.caches:
            folder = next(filter(None, map(self._expand, cache.folders)), b"")
            for path in map(os.fsencode, cache.paths if folder else ()):
                self._ignore(folder if path == b"." else folder + b"/" + path, stranger)
        for pattern in options.ignore:
            self._ignore(self._expand(pattern), ANY_PROGRAM)
        for root in task.places.roots:
            folder, name = os.path.split(root)
            escaped = name.replace(b"[", b"[[]").replace(b"*", b"[*]").replace(b"?", b"[?]")
            self._ignored.setdefault(folder, []).append((escaped, ANY_PROGRAM))

    def select(self, touches: Mapping[bytes, Touch], left_out: tuple[bytes, ...]) -> list[Touch]:
        """Those that count. `left_out` are beginnings of paths, each ending in a slash."""
        candidates = list(touches.values())
        if left_out:
            candidates = [t for t in candidates if not (t.path + b"/").startswith(left_out)]
        self._drop_handled_caches(candidates)
        kept, made_for_caches = [], set()
        for touch in candidates:
            if not self.is_ignored(touch, touches):
                kept.append(touch)
            elif touch.flags & WRITTEN:
                folder = touch.path
                while (folder := folder.rpartition(b"/")[0]) and folder not in made_for_caches:
                    made_for_caches.add(folder)
        made_for_caches &= self._holders.keys()
        kept = [touch for touch in kept if touch.mode or touch.path not in made_for_caches]
        return self._without_empty_holders(kept)

    def _without_empty_holders(self, touches: list[Touch]) -> list[Touch]:
        """Such as a node_modules/.cache in which the run used nothing but caches."""
        endings = tuple(self._holder_endings)
        empty = {t.path for t in touches if t.path.endswith(endings) and t.listing is None}
        for touch in touches if empty else ():
            if touch.mode or touch.flags & WRITTEN:
                empty.discard(touch.path.rpartition(b"/")[0])
        return [touch for touch in touches if touch.path not in empty] if empty else touches

    def _drop_handled_caches(self, touches: Iterable[Touch]) -> None:
        """Python is no mere user of a __pycache__ that it lists, to copy or to remove it."""
        listed = {
            (os.path.basename(touch.path), touch.listing.roles)
            for touch in touches
            if touch.listing is not None
            and is_within(touch.path, self._workspace)
            and (touch.listing.roles & HANDLES_CACHES or touch.flags & UNLINKED)
        }
        self._ignored[_ANYWHERE] = [
            (name, stranger)
            for name, stranger in self._ignored.get(_ANYWHERE, ())
            if not stranger or not any(n == name and not roles & stranger for n, roles in listed)
        ]
        self._roots, self._patterns = {b"": None}, {}

    def is_ignored(self, touch: Touch, touches: Mapping[bytes, Touch]) -> bool:
        root = self._root_of(touch.path)
        if root is None:
            stranger = self._holders.get(touch.path)
            return stranger is not None and touch.roles & stranger != stranger and not touch.listing
        if touch.roles & root.stranger or (touch.flags & EXECUTED and root.stranger):
            return False
        # When a folder is removed or moved, all that is in it goes along.
        parent = touches.get(root.path.rpartition(b"/")[0])
        return not (parent and parent.flags & UNLINKED and is_within(parent.path, self._workspace))

    def ignores_for_all(self, path: bytes) -> bool:
        root = self._root_of(path)
        return root is not None and root.stranger == ANY_PROGRAM

    def uncounted_names(self, folder: bytes, roles: int, entries: Iterable[bytes]) -> set[bytes]:
        """The names that don't count in a listing of this folder by programs of these roles."""
        names: set[bytes] = set()
        for pattern, stranger in self._patterns_in(folder):
            if not roles & stranger:
                found = (entry[1:] for entry in entries if _fits_glob(entry[1:], pattern))
                names.update(found if b"*" in pattern.translate(_WILD) else [pattern])
        for ending in self._holder_endings:
            parent, _, name = ending.rpartition(b"/")
            names.update([name] if folder.endswith(parent) else ())
        return {name for name in names if not is_within(self._workspace, folder + b"/" + name)}

    def _expand(self, pattern: str) -> bytes:
        """Empty if it starts with a variable that is not set."""
        head, slash, rest = os.fsencode(pattern).partition(b"/")
        if head == b"~" or head[:1] == b"$":
            head = self._environment.get(b"HOME" if head == b"~" else head[1:], b"")
            if not head:
                return b""
        path = head + slash + rest
        return path if head == _ANYWHERE else os.path.join(self._workspace, path)

    def _ignore(self, path: bytes, stranger: int) -> None:
        if not path:
            return
        if not path.startswith(_ANYWHERE):
            path = self._real(path)
        folder, name = os.path.split(path)
        self._ignored.setdefault(folder.rstrip(b"/"), []).append((name, stranger))
        if folder.startswith(_ANYWHERE) and folder.count(b"/") > 1:
            self._holder_endings.add(folder.removeprefix(_ANYWHERE))
        while stranger and folder[:1] == b"/" and folder != b"/":
            if not is_within(folder, self._workspace):
                # A stranger to every cache below it is a stranger to the folder.
                self._holders[folder] = self._holders.get(folder, 0) | stranger
            folder = os.path.dirname(folder)

    def _real(self, path: bytes) -> bytes:
        """Most caches share their parents, so each of those is looked at once."""
        if path not in self._real_folders:
            folder, name = os.path.split(path)
            is_plain = name not in (b"", b".", b"..") and not os.path.islink(path)
            real = os.path.join(self._real(folder), name) if is_plain else os.path.realpath(path)
            self._real_folders[path] = real
        return self._real_folders[path]

    def _patterns_in(self, folder: bytes) -> list[tuple[bytes, int]]:
        """A cache that may be anywhere may have one or two folders of its own above it."""
        *_, outer, inner = (b"", *folder.rsplit(b"/", 2))
        places = (folder, _ANYWHERE, b"**/" + inner, b"**/%s/%s" % (outer, inner))
        return [pattern for place in places for pattern in self._ignored.get(place, ())]

    def _root_of(self, path: bytes) -> Root | None:
        folder, _, name = path.rpartition(b"/")
        if folder not in self._roots:
            self._roots[folder] = self._root_of(folder)
        root = self._roots[folder]
        if root is None:
            if folder not in self._patterns:
                patterns = self._patterns_in(folder)
                globs = [each for each in patterns if b"*" in each[0].translate(_WILD)]
                self._patterns[folder] = dict(reversed(patterns)), globs
            names, globs = self._patterns[folder]
            if name in names:
                return Root(path, names[name])
            for pattern, stranger in globs:
                if _fits_glob(name, pattern):
                    return Root(path, stranger)
        # A workspace within an ignored folder is not ignored, nor are its neighbours.
        elif root.path == folder and is_within(self._workspace, path):
            return None
        return root if root is None or root.path != self._workspace else None


def _fits_glob(name: bytes, pattern: bytes) -> bool:
    """Compiling a glob is slow, and its plain beginning rules out nearly every name."""
    beginning, wild, _ = pattern.translate(_WILD).partition(b"*")
    if not wild or not name.startswith(beginning):
        return False
    from fnmatch import fnmatchcase

    return fnmatchcase(name, pattern)
