"""Tells from a program's argv which profiles are its own."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from snapcache.capture.tools.catalog import BUILT_IN
from snapcache.capture.tools.profile import ALWAYS, NODE, PYTHON, Profile
from snapcache.capture.tools.profiles.cc import CROSS_TOOLS
from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.capture.tools.profile import When

# The runtime of a script that is the project's own, whatever it is called.
OWN_SCRIPT = "own"
_INTERPRETERS = {"node": NODE, "nodejs": NODE, "python": PYTHON, "pypy": PYTHON}
_OTHER_INTERPRETERS = ("sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "perl", "ruby")
_INLINE_CODE = ("-c", "-e", "-p", "--eval", "-ec")
_OPTIONS_WITH_VALUES = ("-W", "-X", "-r", "--require", "--import", "--loader")
_SCRIPT_ENDINGS = ("js", "cjs", "mjs", "py")
_INSTALLED = ("node_modules/", "/corepack/", ".yarn/releases/", "/yarn", "site-packages/")
_NUMBERED = ("python", "pypy", "pip", "perl", "ksh", "coverage")
# A word of each target triple that compilers are named for.
_TARGET_WORDS = frozenset(
    ("linux", "none", "unknown", "elf", "w64", "wasi", "apple", "pc", "avr", "musl", "llvm")
)


class Identity(NamedTuple):
    """A name that a program goes by. `runtime` is empty for the executable's own."""

    name: str
    arguments: str
    runtime: str = ""


class Index:
    """Profiles by name. A user's apply to any script of that name, and ours only to the tool."""

    def __init__(self, profiles: Iterable[Profile], *, are_users: bool = False) -> None:
        self._are_users = are_users
        self._profiles: dict[str, list[Profile]] = {}
        for profile in profiles:
            for name in profile.programs.split():
                self._profiles.setdefault(plain_name(name) if are_users else name, []).append(
                    profile
                )

    def find(self, identities: Iterable[Identity]) -> Iterator[tuple[Profile, str]]:
        """Each with the arguments that its tool has."""
        for name, arguments, runtime in identities:
            for profile in self._profiles.get(name, ()):
                if self._are_users or runtime in ("", profile.runtime):
                    yield profile, arguments


BUILT_IN_INDEX = Index(BUILT_IN)


def profiles_of(argv: Sequence[bytes]) -> list[tuple[Profile, str]]:
    return list(BUILT_IN_INDEX.find(identities_of(argv)))


def fits(when: When, arguments: str) -> bool:
    if callable(when):
        return when(arguments.split(" ") if arguments else [])
    if when in ("", ALWAYS):
        return bool(when)
    import re

    return bool(re.fullmatch(when, arguments, re.DOTALL))


def identities_of(argv: Sequence[bytes]) -> list[Identity]:
    words = [os.fsdecode(word).replace(" ", "_") for word in argv]
    if not words:
        return []
    name = plain_name(words[0])
    identities = [Identity(name, " ".join(words[1:]))]
    if name not in _INTERPRETERS and name not in _OTHER_INTERPRETERS:
        return identities
    for index, word in enumerate(words[1:], 1):
        if word in _INLINE_CODE:
            break
        if not word.startswith("-") and words[index - 1] not in _OPTIONS_WITH_VALUES:
            is_tool = name in _INTERPRETERS and _is_installed(word)
            runtime = _INTERPRETERS[name] if is_tool else OWN_SCRIPT
            identities.append(Identity(plain_name(word), " ".join(words[index + 1 :]), runtime))
            break
    return identities


def plain_name(path: str) -> str:
    """Without folder, script ending, version or target: x86_64-linux-gnu-gcc-12 is gcc."""
    name = os.path.basename(path).lstrip("-")
    stem, _, ending = name.rpartition(".")
    is_script = bool(stem) and ending in _SCRIPT_ENDINGS
    name = stem if is_script else name
    if name.startswith(_NUMBERED) and (bare := name.rstrip("t").rstrip("0123456789.")) in _NUMBERED:
        return bare
    stem, _, version = name.rpartition("-")
    name = stem if stem and not version.strip("0123456789.") else name
    *target, tool = name.split("-")
    is_cross = not is_script and _TARGET_WORDS.intersection(target) and tool in CROSS_TOOLS.split()
    return tool if is_cross else name


def _is_installed(script: str) -> bool:
    """A module, a launcher with no ending, or a file among installed packages."""
    return script.rpartition(".")[2] not in _SCRIPT_ENDINGS or any(
        part in script for part in _INSTALLED
    )
