"""The files of a git folder that no git command manages: hooks, `info`, LFS objects and more."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from blake3 import blake3

from snapcache.backends.sameness import is_same
from snapcache.forks.git import layout
from snapcache.forks.git.sides import ForkedRepository
from snapcache.paths import within_any
from snapcache_store.files import remove_tree

_GITS_OWN = (*layout.MANAGED, *layout.CONFIGS, *layout.OPERATION, b"objects", b"worktrees")


def other_paths(repository: ForkedRepository) -> Iterator[tuple[bytes, bytes | None, bool]]:
    """Each path, its source, and whether it is only git's own bookkeeping."""
    linked = [name for name in repository.tops if name != b"."]
    hooks_index = repository.view.index_of_hook()
    for path, source in repository.written.items():
        checkout = within_any(path, linked)
        name = path[len(checkout) + 1 :] if checkout else path
        if name.endswith(b".lock") and source and repository.common + b"/" + path == hooks_index:
            yield path, source, True
        elif not name or layout.is_transient(name):
            continue
        elif within_any(path, repository.new_tops) or within_any(name, (b"modules",)):
            yield path, source, True
        elif name.startswith((b"sharedindex.", b"lfs/")):
            # The host may need what the fork no longer does.
            yield from [(path, source, True)] if source else ()
        elif not within_any(name, _GITS_OWN):
            yield path, source, name in layout.PASSING or name.startswith(b"rr-cache/")


def bring_other_files(repository: ForkedRepository, agreed: dict[bytes, bytes]) -> list[bytes]:
    """Updates `agreed`. Returns the paths that both sides changed: there the host's file stays."""
    contested = []
    # A new submodule or worktree counts once it has a HEAD. Deletions come last.
    paths = sorted(other_paths(repository), key=lambda one: (not one[1], one[0].endswith(b"/HEAD")))
    for path, source, is_bookkeeping in paths:
        target = repository.common + b"/" + path
        if source and os.path.isdir(source) and not os.path.islink(source):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(target, exist_ok=True)
        elif source and not (os.path.isfile(source) or os.path.islink(source)):
            continue
        elif os.path.lexists(target) and source and is_same(source, target):
            agreed[path] = _digest(target)
        elif not _may_replace(target, agreed.get(path), repository.view.pins.since_ns):
            contested += [path] if source and not is_bookkeeping else []
        elif source:
            put_file(source, target)
            agreed[path] = _digest(target)
        else:
            remove_tree(target)
    return contested


def put_file(source: bytes, target: bytes) -> None:
    """Whole or not at all. Another try takes over what a killed one has left."""
    staged = target + b".snapcache"
    os.makedirs(os.path.dirname(target), exist_ok=True)
    remove_tree(staged)
    try:
        shutil.copyfile(source, staged, follow_symlinks=False)
        if not os.path.islink(staged):
            with open(staged, "rb") as file:
                os.fsync(file.fileno())
            status = os.stat(source)
            os.chmod(staged, stat.S_IMODE(status.st_mode))
            os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.rename(staged, target)
    finally:
        remove_tree(staged)


def _may_replace(target: bytes, agreed: bytes | None, since_ns: int) -> bool:
    try:
        status = os.lstat(target)
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return False
    if stat.S_ISDIR(status.st_mode):
        return False
    return status.st_ctime_ns < since_ns or _digest(target) == agreed


def _digest(path: bytes) -> bytes:
    if os.path.islink(path):
        return blake3(os.readlink(path)).digest()
    hasher = blake3()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.digest()
