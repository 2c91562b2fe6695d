"""Tells which programs may be subtasks, and what of a subtask's start is no input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from snapcache.capture.tools.catalog import gathered, user_profiles
from snapcache.capture.tools.names import BUILT_IN_INDEX, Index, fits, identities_of, profiles_of
from snapcache.capture.tools.profiles import make
from snapcache.records.task import Options

# How a program stands. An unlisted one must earn its replay.
NEVER, UNLISTED, KNOWN, DECLARED = "never", "unlisted", "known", "declared"

_JOB_FLAGS = rb"(^| )(-j\d*|-l[\d.]*|--jobserver-\w+=\S+)(?= |$)"
_JOB_OPTIONS = rb" (-j|--jobs|--parallel|--workspace-concurrency)([ =]?\d+)?\b"


class Standings:
    def __init__(self, options: Options) -> None:
        self._users = Index(user_profiles(options), are_users=True)
        self._probe_names = gathered("probe_names")

    def of(self, argv: Sequence[bytes], *, is_declared: bool = False) -> str:
        identities = identities_of(argv)
        users = list(self._users.find(identities))
        if any(fits(profile.is_no_subtask, arguments) for profile, arguments in users):
            return NEVER
        if is_declared or any(fits(profile.is_known, arguments) for profile, arguments in users):
            return DECLARED
        line = b" ".join(argv)
        if any(name in line for name in self._probe_names):
            return NEVER
        ours = list(BUILT_IN_INDEX.find(identities))
        if any(fits(profile.is_known, arguments) for profile, arguments in ours):
            return KNOWN
        is_never = any(fits(profile.is_no_subtask, arguments) for profile, arguments in ours)
        return NEVER if is_never else UNLISTED


def is_launcher(argv: Sequence[bytes]) -> bool:
    return any(fits(profile.launches, arguments) for profile, arguments in profiles_of(argv))


def ignores_login(executable: bytes, arguments: Sequence[bytes] = ()) -> bool:
    """`executable` is a real path. Outside the system's folders, a wrapper may have that name."""
    is_systems = executable.startswith((b"/usr/bin/", b"/usr/lib"))
    found = profiles_of((executable, *arguments)) if is_systems else []
    is_loader = executable.startswith((b"/usr/lib", b"/lib")) and b"/ld-linux" in executable
    return is_loader or any(fits(profile.ignores_login, words) for profile, words in found)


def searched_folders(argv: Sequence[bytes]) -> list[bytes]:
    finders = (profile.searched_folders for profile, _ in profiles_of(argv))
    return [folder for find in finders if find for folder in find(argv)]


def outputs_among(argv: Sequence[bytes], paths: Iterable[bytes]) -> list[bytes]:
    tests = [profile.is_output for profile, _ in profiles_of(argv) if profile.is_output]
    return [path for path in paths if any(test(argv, path) for test in tests)] if tests else []


def preprocessing_argv(argv: Sequence[bytes]) -> list[bytes]:
    """Empty if there is none."""
    makers = (profile.preprocessing for profile, _ in profiles_of(argv))
    return next((maker(argv) for maker in makers if maker), [])


def without_job_slots(variables: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """How many jobs run at once is no input of one."""
    import re

    kept = dict(variables)
    for name in make.JOB_VARIABLES:
        flags, dashes, definitions = kept.pop(name, b"").partition(b" -- ")
        if rest := re.sub(_JOB_FLAGS, b"", flags).strip() + dashes + definitions:
            kept[name] = rest
    for name in make.TERMINAL_VARIABLES:
        kept.pop(name, None)
    return kept


def without_job_options(line: bytes) -> bytes:
    import re

    return re.sub(_JOB_OPTIONS, b"", line)


def tunes_for_this_processor(argv: Sequence[bytes], variables: Mapping[bytes, bytes]) -> bool:
    return b"=native" in b"\0".join((*argv, *variables.values()))
