"""Tells which programs may be subtasks, and what is special about the known ones."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from snapcache.capture.tools import lists
from snapcache.capture.tools.programs import identities_of, rule_for
from snapcache.records.task import Options

# How a program stands. An unlisted one must earn its replay.
NEVER, UNLISTED, KNOWN, DECLARED = "never", "unlisted", "known", "declared"

_JOB_FLAGS = rb"(^| )(-j\d*|-l[\d.]*|--jobserver-\w+=\S+)(?= |$)"
_JOB_OPTIONS = rb" (-j|--jobs|--parallel|--workspace-concurrency)([ =]?\d+)?\b"
_PATH_HIDERS = rb" (-gz|-flto|-emit-llvm)|--compress-debug-sections"
# The system's headers ask for no date, and are most of what a compiler reads.
_SYSTEM = b"/usr/"
_CLOCK_MACROS = rb"__(DATE|TIME|TIMESTAMP)__"


class Standings:
    def __init__(self, options: Options) -> None:
        # By name. The first rule whose pattern fits the arguments decides.
        self._rules: dict[str, list[tuple[int, str, str]]] = {}
        for rank, (standing, listed) in enumerate(
            (
                (NEVER, map(rule_for, options.never_subtasks)),
                (DECLARED, map(rule_for, options.always_subtasks)),
                (KNOWN, lists.KNOWN_SUBTASKS),
                (NEVER, lists.NEVER_SUBTASKS),
            )
        ):
            for names, arguments in listed:
                for name in names.split():
                    self._rules.setdefault(name, []).append((rank, standing, arguments))

    def of(self, argv: Sequence[bytes], *, is_declared: bool = False) -> str:
        """A shell script goes by its own name too, but only in the user's lists."""
        identities = identities_of(argv)
        fitting = [
            (rank, standing)
            for index, (name, arguments) in enumerate((*identities, *_script_identity(argv)))
            for rank, standing, pattern in self._rules.get(name, ())
            if (index < len(identities) or rank < 2)
            and (not pattern or re.fullmatch(pattern, arguments, re.DOTALL))
        ]
        rank, standing = min(fitting, default=(4, UNLISTED))
        return DECLARED if is_declared and rank else standing


def _script_identity(argv: Sequence[bytes]) -> list[tuple[str, str]]:
    is_script = len(argv) > 1 and _name(argv) in (*lists.SHELLS[0][0].split(), "perl", "ruby")
    return identities_of(argv[1:]) if is_script else []


def _name(argv: Sequence[bytes]) -> str:
    return identities_of(argv[:1])[0][0] if argv else ""


def is_launcher(argv: Sequence[bytes]) -> bool:
    return _name(argv) in lists.LAUNCHERS


def without_job_slots(variables: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """How many jobs run at once is no input of one."""
    kept = dict(variables)
    for name in map(os.fsencode, lists.JOB_VARIABLES):
        flags, dashes, definitions = kept.pop(name, b"").partition(b" -- ")
        if rest := re.sub(_JOB_FLAGS, b"", flags).strip() + dashes + definitions:
            kept[name] = rest
    for name in map(os.fsencode, lists.TERMINAL_VARIABLES):
        kept.pop(name, None)
    return kept


def without_job_options(line: bytes) -> bytes:
    return re.sub(_JOB_OPTIONS, b"", line)


def searched_folders(argv: Sequence[bytes]) -> list[bytes]:
    """Folders that rustc lists only to find crates, which it then checks by their hashes.

    Its siblings write there all the time. The crates that it opens are inputs as usual.
    """
    words = argv if _name(argv) == "rustc" else ()
    return [word.partition(b"=")[2] for word in words if word.startswith(b"dependency=")]


def tunes_for_this_processor(argv: Sequence[bytes], variables: Mapping[bytes, bytes]) -> bool:
    return b"=native" in b"\0".join((*argv, *variables.values()))


def may_hide_its_path(argv: Sequence[bytes]) -> bool:
    """Whether a compiler may put its folder into an output where no search would find it."""
    return _name(argv) in lists.COMPILERS.split() and bool(re.search(_PATH_HIDERS, b" ".join(argv)))


def holds_times(path: bytes) -> bool:
    return os.fsdecode(path).endswith(lists.TIME_HOLDING_ENDINGS)


def clock_reader(
    argv: Sequence[bytes],
    variables: Mapping[bytes, bytes],
    sources: Iterable[bytes],
    workspace: bytes,
) -> bytes:
    """The first source that has a C compiler write the date or the time, if one does."""
    if _name(argv) not in lists.COMPILERS.split() or variables.get(b"SOURCE_DATE_EPOCH"):
        return b""
    if re.search(_CLOCK_MACROS, b" ".join(argv)):
        return b"its command line"
    for path in sources:
        if path.startswith(_SYSTEM) and not path.startswith(workspace):
            continue
        with open(path, "rb") as file:
            head = file.read(4096)
            if b"\0" not in head and re.search(_CLOCK_MACROS, head + file.read()):
                return path
    return b""
