"""Tells the temporary files that a run leaked from its other writes outside the workspace."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from stat import S_ISDIR, S_ISREG

from snapcache.capture.survey import Survey
from snapcache.named_tuple import NamedTuple
from snapcache.paths import is_within, within_any
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.contents import log_of, outputs_of
from snapcache.records.record import Record
from snapcache.records.task import Task
from snapcache.tracing.trace import (
    MADE_EXCLUSIVELY,
    MADE_PRIVATE,
    NAME_GIVEN,
    OPENED,
    WRITTEN,
    Touch,
)
from snapcache.wording import setting_line
from snapcache_store.blobs import Blobs

# What mkstemp puts into a name. Without its private mode, it takes more to look made up.
_PRIVATE_PART = re.compile(rb"\w{6,}")
_PUBLIC_PART = re.compile(
    rb"\d{9,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=(?:[\w-]*[A-Z]){4})(?=(?:[\w-]*[a-z]){3})[\w-]{16,}"
)
_LONGEST_RANDOM = 10
_SHARED_IN_HOME = (
    b"",
    b"/bin",
    b"/.local/bin",
    b"/.cache",
    b"/.config",
    b"/.local",
    b"/.local/share",
    b"/.local/state",
)


class Leak(NamedTuple):
    path: bytes
    # The name that was made up, which its own is or holds; and the word in it that no input has.
    name: bytes
    word: bytes


def drop_leaks(survey: Survey, task: Task) -> list[Leak]:
    """Takes them out of the survey."""
    folders = _temporary_folders(task.environment)
    outside = [path for path in survey.left if not is_within(path, survey.workspace)]
    tops = {top for path in outside if (top := _top_in(path, folders))}
    # A leak may be named after a file that is gone again.
    made = [
        touch
        for path, touch in survey.touches.items()
        if touch.flags & (MADE_EXCLUSIVELY | NAME_GIVEN) == MADE_EXCLUSIVELY
        and os.path.dirname(path) in folders
        and not touch.mode
    ]
    parts = {
        os.path.basename(touch.path): _made_up_parts(touch)
        for touch in made
        if any(os.path.basename(touch.path) in top for top in tops)
    }
    unexplained = _not_among(
        {part for found in parts.values() for part in found}, _texts_given(survey, task)
    )
    fresh = [name for name, found in parts.items() if not unexplained.isdisjoint(found)]
    leaks = {
        top: name
        for top in tops
        for name in fresh
        if name in os.path.basename(top) and top in survey.touches and not survey.touches[top].mode
    }
    for path in [path for path in survey.touches if within_any(path, leaks)]:
        del survey.touches[path]
        survey.left.pop(path, None)
    return [
        Leak(top, name, next(part for part in parts[name][::-1] if part in unexplained))
        for top, name in leaks.items()
    ]


def check_leaks(leaks: Collection[Leak], record: Record, blobs: Blobs) -> None:
    """One that an output or the log names was left for someone to use."""
    streams = (*(pieces for _, pieces in outputs_of(record, blobs)), log_of(record, blobs))
    unnamed = _not_among({leak.name for leak in leaks}, streams)
    for path, name, word in leaks:
        if name not in unnamed:
            # The word may begin with a fixed prefix. A bare * would cover the whole folder.
            kept = word[: max(len(word) - _LONGEST_RANDOM, 3 if name.startswith(word) else 0)]
            pattern = os.path.basename(path).replace(word, kept + b"*")
            line = setting_line(
                "ignore", [os.fsdecode(os.path.join(os.path.dirname(path), pattern))]
            )
            raise UncacheableError(Reason.WROTE_OUTSIDE, f"{os.fsdecode(path)}\0{line}")


def advice_for(path: bytes, survey: Survey, environment: Mapping[bytes, bytes]) -> str:
    """The path, and a setting that covers all that the run left outside but none of its inputs."""
    home = os.path.realpath(environment.get(b"HOME") or b"/")
    shared = {b"/", *_temporary_folders(environment), *(home + name for name in _SHARED_IN_HOME)}
    for touch in survey.touches.values():
        is_input = not touch.flags & WRITTEN and (touch.listing or not S_ISDIR(touch.mode))
        folder = touch.path if is_input or touch.path == survey.workspace else b"/"
        while (folder := os.path.dirname(folder)) not in shared:
            shared.add(folder)
    # A CI service gives each step such files under new names.
    variables = {value: b"$" + name for name, value in environment.items()}
    patterns = set()
    for written in survey.left:
        # A shared folder that it made will be there next time.
        is_shared = written in shared and S_ISDIR(survey.left[written].mode)
        if is_shared or is_within(written, survey.workspace):
            continue
        if written in variables and S_ISREG(survey.left[written].mode):
            patterns.add(os.fsdecode(variables[written]))
        else:
            while (folder := os.path.dirname(written)) not in shared:
                written = folder
            # A process id or a time in the name will be another next time.
            name = re.sub(rb"\d{3,}[\d_.:TZ-]*\d|\d{3}", b"*", os.path.basename(written))
            pattern = os.path.join(folder, name)
            is_homes = home != b"/" and is_within(pattern, home)
            patterns.add(os.fsdecode(b"~" + pattern[len(home) :] if is_homes else pattern))
    return f"{os.fsdecode(path)}\0{setting_line('ignore', sorted(patterns) or [os.fsdecode(path)])}"


def _temporary_folders(environment: Mapping[bytes, bytes]) -> set[bytes]:
    return {os.path.realpath(folder) for folder in (environment.get(b"TMPDIR"), b"/tmp") if folder}


def _top_in(path: bytes, folders: Collection[bytes]) -> bytes:
    while path != b"/" and os.path.dirname(path) not in folders:
        path = os.path.dirname(path)
    return path.rstrip(b"/")


def _made_up_parts(touch: Touch) -> list[bytes]:
    pattern = _PRIVATE_PART if touch.flags & MADE_PRIVATE else _PUBLIC_PART
    return pattern.findall(os.path.basename(touch.path))


def _texts_given(survey: Survey, task: Task) -> Iterator[Iterable[bytes]]:
    """Where a name that the run did not make up would stand."""
    yield [b"\0".join((*task.argv, *task.environment.values()))]
    yield [b"\0".join(path for path, touch in survey.touches.items() if touch.mode)]
    for path, touch in survey.touches.items():
        if touch.listing:
            yield [b"\0".join(touch.listing.entries)]
        if S_ISREG(touch.mode) and touch.flags & (OPENED | WRITTEN) == OPENED:
            yield survey.pieces(path)


def _not_among(words: set[bytes], streams: Iterable[Iterable[bytes]]) -> set[bytes]:
    overlap = max(map(len, words), default=0)
    for pieces in streams:
        window = b""
        for piece in pieces if words else ():
            window = window[-overlap:] + piece
            words = {word for word in words if word not in window}
    return words
