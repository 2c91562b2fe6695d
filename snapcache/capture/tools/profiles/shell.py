"""The POSIX shells."""

from collections.abc import Sequence

from snapcache.capture.tools.profile import ALWAYS, Profile

_LISTING = r"(?<![a-z])((set|export)_*[|>)]|(export|declare)_-[px]|compgen_-[ev])"


def _runs_a_line(words: Sequence[str]) -> bool:
    """-c, as from make or a package manager"""
    for word in words:
        if word[:1] != "-" or not word[1:].islower() or not word[1:].isalpha():
            break
        if "c" in word:
            return True
    return False


def _lists_variables(words: Sequence[str]) -> bool:
    """a line with set, export -p, declare -x or compgen -e"""
    line = " ".join(words)
    if not any(builtin in line for builtin in ("set", "export", "declare", "compgen")):
        return False
    import re

    return bool(re.search(_LISTING, line))


PROFILES = (
    Profile(
        "sh ash bash dash ksh mksh zsh",
        is_shell=ALWAYS,
        lists_variables=_lists_variables,
        is_no_subtask=_runs_a_line,
    ),
)
