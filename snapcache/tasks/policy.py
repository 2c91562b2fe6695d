"""Applies the built-in lists and the user's additions to programs and paths."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from snapcache.tasks import lists
from snapcache.tasks.task import Task, is_within
from snapcache.tracing import trace
from snapcache.tracing.trace import EXECUTED, UNLINKED, Touch

_INTERPRETERS = re.compile(r"node(js)?|(python|pypy)[\d.]*t?")
_SCRIPT_SUFFIX = re.compile(r"\.([cm]?js|py)$")
_COMPARES_TIMES = re.compile(rb"\s-[no]t\s")
_ANYWHERE = b"**"
_ANY_PROGRAM = 0
_GLOB_BYTES = re.compile(rb"[*?\[]")

# Where an ignored path begins, and the role that marks a program as a stranger to it.
Root = tuple[bytes, int]


class Policy:
    """`workspace` is where the command finds it."""

    def __init__(self, task: Task, workspace: bytes) -> None:
        options = task.options
        self._workspace = workspace
        self._environment = task.environment
        self._rules = [
            (trace.OVERWRITER, (*lists.OVERWRITERS, *map(_rule_for, options.overwriters))),
            (trace.REMOVER, lists.REMOVERS),
            (trace.COMPARER, (*lists.COMPARERS, *map(_rule_for, options.comparers))),
            (trace.SHELL, lists.SHELLS),
            (trace.CHANGES_INDEX, lists.INDEX_REFRESHERS),
            (trace.READS_LISTINGS, lists.PARENT_LISTERS),
        ]
        self._strangers: dict[str, int] = {}
        # A folder, or _ANYWHERE -> patterns of ignored names in it, each with its strangers' role.
        self._ignored: dict[bytes, list[tuple[bytes, int]]] = {}
        # The folders above a tool's cache, which the tool makes on first use.
        self._holders: dict[bytes, int] = {}
        self._roots: dict[bytes, Root | None] = {b"": None}
        self._rules_by_name: dict[str, list[tuple[int, str]]] = {}

        for program, folders, paths in lists.TOOL_CACHES:
            role = trace.FIRST_FREE_ROLE << len(self._strangers)
            role = _ANY_PROGRAM if program == ".*" else self._strangers.setdefault(program, role)
            folder = next(filter(None, map(self._expand, folders)), b"")
            for path in paths if folder else ():
                self._ignore(folder + b"/" + os.fsencode(path), role)
        for pattern in options.ignore:
            self._ignore(self._expand(pattern), _ANY_PROGRAM)
        for root in task.places.roots:
            folder, name = os.path.split(root)
            self._ignored.setdefault(folder, []).append((_GLOB_BYTES.sub(rb"[\g<0>]", name), 0))

    def classify(self, argv: Sequence[bytes]) -> int:
        """A program's roles. Those of CHANGES_INDEX and READS_LISTINGS are set by no match."""
        roles = trace.CHANGES_INDEX | trace.READS_LISTINGS
        strangers = sum(self._strangers.values())
        for name, arguments in _identities(argv):
            for role, pattern in self._rules_for(name):
                if role >= trace.FIRST_FREE_ROLE:
                    strangers &= ~role
                elif re.fullmatch(pattern, arguments, re.DOTALL):
                    is_inverse = role in (trace.CHANGES_INDEX, trace.READS_LISTINGS)
                    roles = roles & ~role if is_inverse else roles | role
            if name in lists.CACHE_WRITERS:
                strangers = sum(self._strangers.values())
        if roles & trace.SHELL and compares_times(b" ".join(argv)):
            roles |= trace.COMPARER
        return roles | strangers

    def is_ignored(self, touch: Touch, touches: Mapping[bytes, Touch]) -> bool:
        root = self._root_of(touch.path)
        if root is None:
            stranger = self._holders.get(touch.path)
            return stranger is not None and touch.roles & stranger != stranger and not touch.listing
        if touch.roles & root[1] or (touch.flags & EXECUTED and root[1]):
            return False
        # When a folder is removed or moved, all that is in it goes along.
        parent = touches.get(root[0].rpartition(b"/")[0])
        return not (parent and parent.flags & UNLINKED and is_within(parent.path, self._workspace))

    def ignores_for_all(self, path: bytes) -> bool:
        root = self._root_of(path)
        return root is not None and root[1] == _ANY_PROGRAM

    def uncounted_names(self, folder: bytes, roles: int, entries: Iterable[bytes]) -> set[bytes]:
        """The names that don't count in a listing of this folder by programs of these roles."""
        names: set[bytes] = set()
        for pattern, stranger in self._patterns_in(folder):
            if not roles & stranger:
                found = (entry[1:] for entry in entries if fnmatchcase(entry[1:], pattern))
                names.update(found if _GLOB_BYTES.search(pattern) else [pattern])
        return {name for name in names if not is_within(self._workspace, folder + b"/" + name)}

    def _rules_for(self, name: str) -> list[tuple[int, str]]:
        if name not in self._rules_by_name:
            rules = [(role, *rule) for role, listed in self._rules for rule in listed]
            rules += [(role, program, "") for program, role in self._strangers.items()]
            self._rules_by_name[name] = [
                (role, arguments)
                for role, program, arguments in rules
                if re.fullmatch(program, name)
            ]
        return self._rules_by_name[name]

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
            path = os.path.realpath(path)
        folder, name = os.path.split(path)
        self._ignored.setdefault(folder.rstrip(b"/"), []).append((name, stranger))
        while stranger and folder[:1] == b"/" and folder != b"/":
            if not is_within(folder, self._workspace):
                # A stranger to every cache below it is a stranger to the folder.
                self._holders[folder] = self._holders.get(folder, 0) | stranger
            folder = os.path.dirname(folder)

    def _patterns_in(self, folder: bytes) -> list[tuple[bytes, int]]:
        return self._ignored.get(folder, []) + self._ignored.get(_ANYWHERE, [])

    def _root_of(self, path: bytes) -> Root | None:
        folder, _, name = path.rpartition(b"/")
        if folder not in self._roots:
            self._roots[folder] = self._root_of(folder)
        root = self._roots[folder]
        if root is None:
            for pattern, stranger in self._patterns_in(folder):
                if name == pattern or (_GLOB_BYTES.search(pattern) and fnmatchcase(name, pattern)):
                    return path, stranger
        # A workspace within an ignored folder is not ignored, nor are its neighbours.
        elif root[0] == folder and is_within(self._workspace, path):
            return None
        return root if root is None or root[0] != self._workspace else None


def compares_times(script: bytes) -> bool:
    return _COMPARES_TIMES.search(script) is not None


def _rule_for(words: str) -> tuple[str, str]:
    """A user's entry is a program's name, and the arguments that it must begin with."""
    name, *arguments = words.split()
    return re.escape(name), re.escape(" ".join(arguments)) + ("( .*)?" if arguments else ".*")


def _identities(argv: Sequence[bytes]) -> list[tuple[str, str]]:
    """The names that a program goes by, each with its arguments."""
    words = [os.fsdecode(word).replace(" ", "_") for word in argv]
    if not words:
        return []
    name = os.path.basename(words[0])
    identities = [(name, " ".join(words[1:]))]
    if _INTERPRETERS.fullmatch(name):
        for index, word in enumerate(words[1:], 1):
            if word in ("-c", "-e", "-p", "--eval"):
                break
            if not word.startswith("-"):
                script = _SCRIPT_SUFFIX.sub("", os.path.basename(word))
                identities.append((script, " ".join(words[index + 1 :])))
                break
    return identities
