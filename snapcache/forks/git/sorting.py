"""Sorts a fork's differences into plain files and what it wrote in each repository."""

from __future__ import annotations

import os

from snapcache.forks.git.repositories import common_folder_of, is_git_folder
from snapcache.paths import within_any

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from snapcache.backends.contract import Difference
    from snapcache.forks.git.view import GitView

    # A path within a git folder -> where its new state can be read; None if it was deleted.
    Written = dict[bytes, bytes | None]


def sort_differences(
    view: GitView, differences: Iterable[Difference]
) -> tuple[list[Difference], dict[bytes, Written]]:
    """A repository that the host lacks, such as a new clone, is plain files."""
    prefix, pinned = view.task.workspace + b"/", view.pins.repositories
    owners = {b"/": b"", view.task.workspace: b""}

    def owner_of(path: bytes) -> bytes:
        unknown = []
        while path not in owners:
            unknown.append(path)
            path = os.path.dirname(path)
        owner = owners[path]
        for path in reversed(unknown):
            may_be = path.endswith(b"/.git") or (owner and b"/modules/" in path[len(owner) :])
            if path in pinned or (may_be and _is_common_folder(path)):
                owner = path
            owners[path] = owner
        return owner

    files: list[Difference] = []
    written: dict[bytes, Written] = {}

    def note(path: bytes, source: bytes | None) -> bool:
        if owner := owner_of(path):
            # Git is to read it too.
            if source and source.startswith(b"/proc/self/"):
                source = source.replace(b"self", b"%d" % os.getpid(), 1)
            written.setdefault(owner, {})[path[len(owner) + 1 :]] = source
        return bool(owner)

    for path, source in differences:
        if path == b"." or within_any(path, view.hidden) or not note(prefix + path, source):
            files.append((path, source))
    for path, source in view.outside_differences():
        note(path, source)
    # An overlay names its top folder even if nothing was written.
    return files, {common: paths for common, paths in written.items() if paths.keys() != {b""}}


def _is_common_folder(path: bytes) -> bool:
    return is_git_folder(path) and common_folder_of(path) == path == os.path.realpath(path)
