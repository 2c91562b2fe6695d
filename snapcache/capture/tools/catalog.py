"""Gathers the built-in profiles, and those of the user's settings."""

from __future__ import annotations

import os

from snapcache.capture.tools import profiles
from snapcache.capture.tools.profile import ALWAYS, Cache, Profile
from snapcache.records.task import Options, UserProfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _load_profiles() -> tuple[Profile, ...]:
    files = sorted(os.listdir(profiles.__path__[0]))
    names = [file[:-3] for file in files if file.endswith(".py") and file[0] != "_"]
    modules = (__import__(f"{profiles.__name__}.{name}", fromlist=["PROFILES"]) for name in names)
    return tuple(profile for module in modules for profile in module.PROFILES)


BUILT_IN = _load_profiles()
_gathered: dict[str, tuple[Any, ...]] = {}


def user_profiles(options: Options) -> list[Profile]:
    """The settings that list programs are short for profiles."""
    listed = (
        ("overwrites", options.overwriters),
        ("compares_times", options.comparers),
        ("is_known", options.always_subtasks),
        ("is_no_subtask", options.never_subtasks),
    )
    found = [_from_words(field, words) for field, entries in listed for words in entries]
    for given in map(UserProfile._make, options.profiles):
        programs = " ".join(given.programs)
        found.append(
            Profile(
                programs,
                caches=[Cache((path,), owners=programs) for path in given.caches],
                overwrites=ALWAYS * given.overwrites,
                compares_times=ALWAYS * given.compares_times,
                is_known=ALWAYS * (given.subtask == "always"),
                is_no_subtask=ALWAYS * (given.subtask == "never"),
            )
        )
    return found


def _from_words(field: str, words: str) -> Profile:
    """A program's name, and the arguments that it must begin with."""
    import re

    name, *arguments = words.split()
    pattern = re.escape(" ".join(arguments)) + "( .*)?" if arguments else ALWAYS
    return Profile(name)._replace(**{field: pattern})  # type: ignore[arg-type]


def gathered(field: str) -> tuple[Any, ...]:
    """The entries of a list in all the built-in profiles."""
    if field not in _gathered:
        entries = (entry for profile in BUILT_IN for entry in getattr(profile, field))
        _gathered[field] = tuple(dict.fromkeys(entries))
    return _gathered[field]
