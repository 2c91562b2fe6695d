"""Finds the files that a merge will bring. Written now, they would stand in its way."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Sequence

from snapcache.backends.contract import Difference
from snapcache.forks.edits import is_folder
from snapcache.forks.git.sides import ForkedRepository
from snapcache.paths import folders_above
from snapcache_store.files import remove_tree


def committed_files(
    repository: ForkedRepository, name: bytes, others: Iterable[bytes], files: Sequence[Difference]
) -> set[bytes]:
    """Those of `files` that are as the fork's HEAD has them, and unlike in one of `others`."""
    commit = repository.fork.checkouts[name].head.commit
    own = repository.index_of(commit)
    differing: set[bytes] = set()
    for other in set(others) - {commit}:
        theirs = repository.index_of(other)
        differing.update(path for path in {*own, *theirs} if own.get(path) != theirs.get(path))
    top, workspace = repository.tops[name] + b"/", repository.view.task.workspace + b"/"
    # By path within the checkout.
    paths = {(workspace + path).removeprefix(top): (path, source) for path, source in files}
    sources = {
        path: source if source and (os.path.islink(source) or os.path.isfile(source)) else None
        for path, (_, source) in paths.items()
        if path in differing
    }
    gone = [path for path, source in sources.items() if not source and path not in own]
    present = {path: source for path, source in sources.items() if source and path in own}
    return {paths[path][0] for path in (*gone, *_unmodified(repository, commit, present))}


def without(files: Sequence[Difference], withheld: Collection[bytes]) -> list[Difference]:
    """A folder is neither made for withheld files alone, nor removed from over one."""
    above_withheld = folders_above(withheld)
    rest = [
        (path, source)
        for path, source in files
        if path not in withheld
        if path not in above_withheld or (source and not is_folder(source))
    ]
    needed = folders_above(path for path, source in rest if source)
    kept = needed | {path for path, _ in rest}
    return [(path, source) for path, source in files if path in kept]


def _unmodified(
    repository: ForkedRepository, commit: bytes, sources: dict[bytes, bytes]
) -> set[bytes]:
    """Git is asked, as it may convert line ends or run a filter."""
    if not sources:
        return set()
    tree = repository.scratch + b"/tree"
    remove_tree(tree)
    for path, source in sources.items():
        os.makedirs(os.path.dirname(tree + b"/" + path), exist_ok=True)
        shutil.copy(source, tree + b"/" + path, follow_symlinks=False)
    git = repository.fork_git.using(
        WORK_TREE=tree, INDEX_FILE=repository.scratch + b"/index-of-tree"
    )
    git("read-tree", commit)
    git("update-index", "-q", "--ignore-missing", "--refresh")
    return sources.keys() - set(git.fields("diff-files", "--name-only", "-z"))
