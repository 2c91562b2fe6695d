"""Finds the repositories of a workspace. It starts no git: a warm fork can't afford that."""

from __future__ import annotations

import os

from snapcache.paths import is_within
from snapcache_store.files import read_or_empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator

    # The folder with a repository's objects and refs -> its checkouts that a fork shows. Each
    # checkout is the folder with its HEAD and index -> the top of its files. All are real paths.
    Repositories = dict[bytes, dict[bytes, bytes]]

_GITDIR = b"gitdir: "


def find_repositories(workspace: bytes, more_tops: Iterable[bytes] = ()) -> Repositories:
    """The one that git would find from there, its submodules, and worktrees in the workspace."""
    top = workspace
    while top != b"/" and not git_folder_of(top):
        top = os.path.dirname(top)
    found: Repositories = {}
    pending = [*more_tops, top]
    while pending:
        top = pending.pop()
        own = git_folder_of(top)
        if not own or own in found.setdefault(common := common_folder_of(own), {}):
            continue
        found[common][own] = top
        for other in (*_submodule_tops(top), *_worktree_tops(common)):
            if is_within(other, workspace) and os.path.realpath(other) == other:
                pending.append(other)
    return found


def tops_below(workspace: bytes, skipped: Container[bytes]) -> Iterator[bytes]:
    """Every folder that holds a `.git`. This lists the whole workspace."""
    for folder, folders, files in os.walk(workspace):
        if b".git" in folders or b".git" in files:
            yield folder
        prefix = (folder + b"/")[len(workspace) + 1 :]
        folders[:] = [name for name in folders if name != b".git" and prefix + name not in skipped]


def git_folder_of(top: bytes) -> bytes:
    """Empty unless the folder is the top of a checkout."""
    folder = top + b"/.git"
    if not os.path.isdir(folder):
        folder = linked_folder(folder, top)
    return os.path.realpath(folder) if folder and is_git_folder(folder) else b""


def linked_folder(git_file: bytes, top: bytes) -> bytes:
    """Where a `.git` file would lead from `top`. Empty if it is no such file."""
    text = read_text(git_file)
    return os.path.join(top, text[len(_GITDIR) :]) if text.startswith(_GITDIR) else b""


def link_text(folder: bytes) -> bytes:
    return _GITDIR + folder + b"\n"


def common_folder_of(own: bytes) -> bytes:
    relative = read_text(own + b"/commondir")
    return os.path.realpath(os.path.join(own, relative)) if relative else own


def is_git_folder(folder: bytes) -> bool:
    return os.path.isfile(folder + b"/HEAD") and os.path.isdir(
        common_folder_of(folder) + b"/objects"
    )


def read_text(path: bytes) -> bytes:
    """Empty if it can't be read."""
    return read_or_empty(path).rstrip(b"\r\n")


def worktrees_of(common: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each linked one's name, and the top of its files."""
    try:
        names = sorted(os.listdir(common + b"/worktrees"))
    except FileNotFoundError:
        return
    for name in names:
        own = common + b"/worktrees/" + name
        if link := read_text(own + b"/gitdir"):
            yield b"worktrees/" + name, os.path.dirname(os.path.normpath(os.path.join(own, link)))


def _submodule_tops(top: bytes) -> Iterator[bytes]:
    for line in read_text(top + b"/.gitmodules").splitlines():
        key, _, value = line.partition(b"=")
        if key.strip() == b"path" and b"\0" not in value:
            yield os.path.normpath(top + b"/" + value.strip().strip(b'"'))


def _worktree_tops(common: bytes) -> list[bytes]:
    try:
        return [top for _, top in worktrees_of(common)]
    except OSError:
        return []
