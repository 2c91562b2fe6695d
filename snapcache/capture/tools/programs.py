"""Tells from a program's argv which of the lists it is on."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from snapcache.capture.tools import lists
from snapcache.records.task import Options
from snapcache.tracing import trace

ANY_PROGRAM = 0
_INTERPRETERS = ("node", "nodejs", "python", "pypy")
_INLINE_CODE = ("-c", "-e", "-p", "--eval")
_SCRIPT_ENDINGS = ("js", "cjs", "mjs", "py")
_TIME_TESTS = (b"-nt", b"-ot")
# A program has these roles unless it is on their list.
_INVERSE_ROLES = trace.CHANGES_INDEX | trace.READS_LISTINGS


class Programs:
    def __init__(self, options: Options) -> None:
        # By name: a role, and a pattern for the arguments that give it.
        self._rules: dict[str, list[tuple[int, str]]] = {}
        for role, listed in (
            (trace.OVERWRITER, (*lists.OVERWRITERS, *map(rule_for, options.overwriters))),
            (trace.REMOVER, lists.REMOVERS),
            (trace.COMPARER, (*lists.COMPARERS, *map(rule_for, options.comparers))),
            (trace.BUILDER, lists.BUILDERS),
            (trace.TESTS_AGES, lists.AGE_TESTERS),
            (trace.RESOLVES_TO_OPEN, lists.PATH_RESOLVERS),
            (trace.SHELL, lists.SHELLS),
            (trace.CHANGES_INDEX, lists.INDEX_REFRESHERS),
            (trace.READS_LISTINGS, lists.PARENT_LISTERS),
        ):
            for names, arguments in listed:
                self._add(names, role, arguments)
        # For the owners of each tool cache, the role of every other program.
        self.strangers = {"": ANY_PROGRAM}
        for owners, _, _ in lists.TOOL_CACHES:
            if owners not in self.strangers:
                self.strangers[owners] = trace.FIRST_FREE_ROLE << len(self.strangers)
                self._add(owners, self.strangers[owners], "")
        self._all_strangers = sum(self.strangers.values())

    def classify(self, argv: Sequence[bytes]) -> int:
        listed = 0
        for name, arguments in identities_of(argv):
            for role, pattern in self._rules.get(name, ()):
                if not pattern or re.fullmatch(pattern, arguments, re.DOTALL):
                    listed |= role
            if name in lists.CACHE_WRITERS:
                listed &= ~self._all_strangers
        if listed & trace.SHELL and compares_times(b" ".join(argv)):
            listed |= trace.COMPARER
        return listed ^ (_INVERSE_ROLES | self._all_strangers)

    def _add(self, names: str, role: int, arguments: str) -> None:
        for name in names.split():
            self._rules.setdefault(name, []).append((role, arguments))


def compares_times(script: bytes) -> bool:
    return any(test in script and test in script.split() for test in _TIME_TESTS)


def rule_for(words: str) -> tuple[str, str]:
    """A user's entry is a program's name, and the arguments that it must begin with."""
    name, *arguments = words.split()
    return _plain_name(name), re.escape(" ".join(arguments)) + "( .*)?" if arguments else ""


def identities_of(argv: Sequence[bytes]) -> list[tuple[str, str]]:
    """The names that a program goes by, each with its arguments."""
    words = [os.fsdecode(word).replace(" ", "_") for word in argv]
    if not words:
        return []
    identities = [(_plain_name(words[0]), " ".join(words[1:]))]
    if identities[0][0] in _INTERPRETERS:
        for index, word in enumerate(words[1:], 1):
            if word in _INLINE_CODE:
                break
            if not word.startswith("-"):
                identities.append((_plain_name(word), " ".join(words[index + 1 :])))
                break
    return identities


def _plain_name(path: str) -> str:
    """Without folder, script ending, version or target: x86_64-linux-gnu-gcc-12 is gcc."""
    name = os.path.basename(path).lstrip("-")
    stem, _, ending = name.rpartition(".")
    if stem and ending in _SCRIPT_ENDINGS:
        name = stem
    if name.startswith("python"):
        name = name.removesuffix("t")
    name = name.rstrip("0123456789.-")
    tool = name.rpartition("-")[2]
    return tool if tool in lists.COMPILERS.split() else name
