"""Brings what a fork has staged to the host's index, under git's own lock."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from snapcache.forks.git.decisions import three_way
from snapcache.forks.git.other_files import put_file
from snapcache.forks.git.program import Git, GitError, lines
from snapcache.forks.git.state import Index
from snapcache_store.files import remove_tree

# An editor's `git status` holds the lock for a moment.
_PATIENCE_SECONDS = 3.0


class IndexLock:
    """While it is held, no git command can commit, switch or stage in that checkout.

    Our `index.lock` has a second name, by which a later try knows one that a kill has left.
    """

    def __init__(self, own: bytes) -> None:
        self.index = own + b"/index"
        self._lock = self.index + b".lock"
        self._twin = self.index + b".snapcache"
        self._own = own

    def __enter__(self) -> IndexLock:
        self._folder = os.open(self._own, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Other forks take turns with this one.
            fcntl.flock(self._folder, fcntl.LOCK_EX)
            self._release()
            self._acquire()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._release()
        finally:
            os.close(self._folder)

    def replace_index(self, source: bytes) -> None:
        """The lock stays."""
        put_file(source, self._own + b"/next-index")
        os.rename(self._own + b"/next-index", self.index)

    def _acquire(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with open(self._twin, "xb"):
            pass
        while True:
            try:
                return self._link()
            except FileExistsError:
                if time.monotonic() > deadline:
                    raise GitError(
                        f"another git command holds {os.fsdecode(self._lock)}, or has left it"
                    ) from None
                time.sleep(0.05)

    def _link(self) -> None:
        try:
            os.link(self._twin, self._lock)
        except FileExistsError:
            raise
        except OSError:
            # There are no hard links here.
            os.symlink(os.path.basename(self._twin), self._lock)

    def _release(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samefile(self._twin, self._lock):
                os.unlink(self._lock)
        remove_tree(self._twin)


def merge_index(
    git: Git,
    lock: IndexLock,
    base: Index,
    fork: Index,
    host: Index,
    fork_index: bytes,
    spare: bytes,
) -> list[bytes]:
    """Returns the paths that both sides staged differently: there the host's entry stays.

    `git` is for the host's checkout, and `spare` a free name.
    """
    taken, contested = three_way(base, fork, host)
    if taken and host == base and os.path.exists(fork_index):
        lock.replace_index(fork_index)
    elif taken:
        remove_tree(spare)
        with suppress(FileNotFoundError):
            shutil.copy2(lock.index, spare)
        announced = _only_announced(git.using(INDEX_FILE=fork_index), fork)
        wanted = {path: fork.get(path, ()) for path in taken if path not in announced}
        set_entries(git.using(INDEX_FILE=spare), wanted, host)
        if os.path.exists(spare):
            lock.replace_index(spare)
    return contested


def set_entries(git: Git, entries: Index, present: Index) -> None:
    """A path with no entries is removed."""
    removals = [
        b"0 %s\t%s" % (ids_in(present[path])[0], path) for path in entries if path in present
    ]
    additions = [entry[2:] + b"\t" + path for path, stages in entries.items() for entry in stages]
    git("update-index", "-z", "--index-info", feed=lines(removals + additions, b"\0"))
    for flag, tags in (("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")):
        if paths := [path for path, stages in entries.items() if stages and stages[0][0] in tags]:
            git("update-index", flag, "-z", "--stdin", feed=lines(paths, b"\0"))


def ids_in(entries: Iterable[bytes]) -> list[bytes]:
    return [entry.split()[2] for entry in entries]


def blobs_in(index: Index, paths: Collection[bytes]) -> list[bytes]:
    """A submodule's commit is in another repository."""
    entries = (entry for path in paths for entry in index.get(path, ()))
    return ids_in(entry for entry in entries if entry.split()[1] != b"160000")


def content_of(index: Index, path: bytes) -> list[bytes]:
    """A path's entries without their flags."""
    return [entry[2:] for entry in index.get(path, ())]


def _only_announced(git: Git, index: Index) -> set[bytes]:
    """The paths of `git add -N`. They can't be set by id, and would be staged as empty files."""
    empty_tree = git("hash-object", "-t", "tree", "--stdin").strip()
    words = ("--cached", "--ita-invisible-in-index", "--name-only", "-z", empty_tree)
    return index.keys() - set(git.fields("diff-index", *words))
