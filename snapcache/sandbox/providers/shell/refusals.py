"""Where bashkit would give another result than bash, and say nothing or carry on."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

# bashkit imitates these, but they would lose modes or links, make up facts about a machine, or be
# mistaken for the real program. An endless `jq` or `yq` can't be stopped.
WITHHELD = (
    *("tar", "zip", "unzip", "link", "mkfifo", "chown", "chgrp", "flock", "sudo", "busybox"),
    *("df", "free", "ps", "pgrep", "pkill", "uptime", "who", "users", "file", "openssl"),
    *("curl", "wget", "http", "make", "parallel", "watch", "man", "vi", "nano", "jq", "yq"),
    *("bc", "realpath", "retry"),
)

# The options that each of these honours. It would ignore most others.
OPTIONS = {
    "cp": ("-a", "-f", "-n", "-p", "-r", "-R", "--archive", "--force", "--recursive"),
    "ln": ("-f", "-s", "--force", "--symbolic"),
    "mkdir": ("-p", "--parents"),
    "mv": ("-f", "--force"),
    "rm": ("-f", "-r", "-R", "--force", "--recursive"),
    "touch": ("-c", "--no-create"),
}

# What a program prints when it gives up part of its work. In a pipeline its status would be lost.
_NOTICE = re.compile(
    rb"^(?:awk|find|sed|seq|yes|shuf|tree|expand|unexpand|numfmt|gzip|gunzip): "
    rb".*(?:output (?:may be )?truncated|output too large|ratio exceeds"
    rb"|limit (?:\(.*\) )?exceeded).*",
    re.M,
)
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()
# Of each stream, bashkit passes on this much. It cuts that of a nested shell there without a word.
MAX_STREAM = 10 << 20


class RefusalError(Exception):
    """Ends the whole line, wherever its stderr leads."""


def split_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The options, one by one, and the operands. No option takes a value."""
    options, operands = [], []
    before = list(itertools.takewhile("--".__ne__, words))
    for word in before:
        if word.startswith("--"):
            options.append(word)
        elif word.startswith("-") and word != "-":
            options += [f"-{letter}" for letter in word[1:]]
        else:
            operands.append(word)
    return options, [*operands, *words[len(before) + 1 :]]


def check_words(program: str, words: Sequence[str]) -> None:
    options, operands = split_options(words)
    if program == "find":
        operands = list(itertools.takewhile(lambda word: len(word) < 3 or word[0] != "-", words))
    if "" in operands and program in ("cp", "diff", "find", "ln", "mkdir", "mv"):
        raise RefusalError(f"{program} would take an empty path for the working directory")
    for option in options:
        if program in OPTIONS and option not in OPTIONS[program]:
            raise RefusalError(f"the memory shell's {program} has no option {option}")
    if program == "ln" and not {"-s", "--symbolic"} & set(options):
        raise RefusalError("the memory shell has no hard links, only those of `ln -s`")


def check_comparable(contents: Sequence[bytes]) -> None:
    """diff sees neither the ends of lines, nor which bytes are not UTF-8."""
    for data in contents if len(set(contents)) > 1 else ():
        as_text(data, "what diff compares (cmp takes any bytes)")
        if b"\r\n" in data or data[-1:] not in (b"", b"\n"):
            raise RefusalError("the memory shell's diff needs each line to end in LF (cmp doesn't)")


def check_notices(stderr: bytes) -> None:
    if notice := _NOTICE.search(stderr):
        raise RefusalError(f"the memory shell met a limit ({notice[0].decode(errors='replace')})")


def as_text(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise RefusalError(f"the memory shell needs {what} to be UTF-8") from None


class DamageCheck:
    """Variables and most text tools turn bytes that are not UTF-8 into U+FFFD.

    So text that holds more of that character than all the input did has been damaged.
    """

    def __init__(self) -> None:
        self._allowed = 0

    def note_input(self, data: bytes) -> None:
        self._allowed += data.count(_REPLACEMENT)

    def check_output(self, data: bytes) -> None:
        if data.count(_REPLACEMENT) <= self._allowed:
            return
        # Compressed data holds it by chance. A piece of text may have a cut character at each end.
        if len(data) - len(data.decode(errors="ignore").encode()) <= 6:
            raise RefusalError("the memory shell would damage bytes that are not UTF-8")
