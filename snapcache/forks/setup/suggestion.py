"""Finds the setup that a project's lockfiles call for."""

from __future__ import annotations

import os
from itertools import groupby

from snapcache.capture.tools.installers import INSTALLERS, LOCKFILES
from snapcache.errors import UsageError
from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from snapcache.forks.recipe import Recipe

AUTO = b"auto"
_LONGEST_MANIFEST = 1 << 20


class Suggestion(NamedTuple):
    lockfile: str
    line: str


def with_auto_resolved(recipe: Recipe, workspace: bytes) -> Recipe:
    """Raises UsageError."""
    if AUTO not in recipe.setup:
        return recipe
    resolved = recipe.copy()
    folder, found = suggestions(recipe.setup_folder, workspace)
    if not found:
        raise UsageError(
            "--setup auto has found no lockfile, such as package-lock.json or uv.lock; "
            "give the line that installs, as in --setup 'npm install'"
        )
    lines = [os.fsencode(suggestion.line) for suggestion in found]
    if set(recipe.setup) == {AUTO}:
        resolved.setup_folder = folder
    elif folder != recipe.setup_folder:
        lines = [b"cd %s && %s" % (os.path.relpath(folder, recipe.setup_folder), x) for x in lines]
    resolved.setup = tuple(
        each for line in recipe.setup for each in (lines if line == AUTO else [line])
    )
    return resolved


def suggestions(folder: bytes, workspace: bytes) -> tuple[bytes, list[Suggestion]]:
    """The nearest folder upward that has a lockfile, and a step for each runtime there."""
    while not any(os.path.isfile(os.path.join(folder, name)) for name in LOCKFILES):
        if folder == workspace or folder == b"/":
            return folder, []
        folder = os.path.dirname(folder)
    return folder, list(_steps_in(folder))


def _steps_in(folder: bytes) -> Iterator[Suggestion]:
    for _, installers in groupby(INSTALLERS, lambda installer: installer.runtime):
        found = {
            installer.program: Suggestion(os.fsdecode(name), installer.line_for(_head(path)))
            for installer in installers
            for name in installer.lockfiles
            if os.path.isfile(path := os.path.join(folder, name))
        }
        if len(found) > 1:
            # uv and Poetry export requirements.txt for others.
            found.pop("python3", None)
        if len(found) > 1:
            manifest = b"".join(_head(folder + b"/package.json", _LONGEST_MANIFEST).split())
            chosen = manifest.partition(b'"packageManager":"')[2].partition(b"@")[0]
            found = {name: step for name, step in found.items() if name.encode() == chosen} or found
        if len(found) > 1:
            lockfiles = " and ".join(step.lockfile for step in found.values())
            line = next(iter(found.values())).line
            raise UsageError(f"there are both {lockfiles}; give the line, as in --setup '{line}'")
        yield from found.values()


def _head(path: bytes, size: int = 4096) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""
