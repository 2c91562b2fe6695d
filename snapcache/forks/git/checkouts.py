"""Takes one of the host's checkouts where the fork's is: its HEAD, index and operation."""

from __future__ import annotations

import os
from collections.abc import Sequence

from snapcache.forks.git import layout
from snapcache.forks.git.decisions import BRANCHES, Sides, changed
from snapcache.forks.git.index import IndexLock, content_of, merge_index
from snapcache.forks.git.other_files import put_file
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.state import IN_TABLE, UNKNOWN_CHECKOUT, Index
from snapcache_store.files import remove_tree


class HostCheckout:
    """`base`, `fork` and `host` are its three states."""

    def __init__(self, repository: ForkedRepository, sides: Sides, name: bytes) -> None:
        self.name = name
        self.base, self.fork, self.host = (
            one.checkouts.get(name, UNKNOWN_CHECKOUT) for one in sides
        )
        self.has_followed = False
        self._repository = repository
        self._git = repository.host_checkout(name)
        self._forks_folder = b"%s/%s/" % (repository.folder, name)

    def ref_for(self, leaf: bytes) -> bytes:
        """A name under which to park something of this checkout's."""
        return os.path.normpath(b"refs/%s/%s" % (self.name, leaf))

    def follow(self) -> None:
        """The fork's branch must have its value by now."""
        new, old = self.fork.head, self.host.head
        # `git status` and `git checkout -` look for this wording.
        names = tuple(head.branch.removeprefix(BRANCHES) or head.commit for head in (old, new))
        moving = b"checkout: moving from %s to %s" % names
        if new.branch and new.branch != old.branch:
            self._git("symbolic-ref", "-m", moving, "HEAD", new.branch)
        elif not new.branch and new != old:
            self._git("update-ref", "--no-deref", "-m", moving, "HEAD", new.commit, old.commit)
        self.has_followed = True

    def bring_index(self, lock: IndexLock) -> list[bytes]:
        """Returns the paths that keep the host's entry."""
        staged = (self.base.staged, self.fork.staged, self.host.staged)
        spare = self._repository.scratch + b"/index"
        return merge_index(self._git, lock, *staged, self._forks_folder + b"index", spare)

    def bring_operation(self) -> None:
        own = self._repository.own_folder(self.name) + b"/"
        for path in changed(self.host.operation, self.fork.operation):
            if path.startswith(IN_TABLE):
                ref, value = path.removeprefix(IN_TABLE), self.fork.operation.get(path)
                self._git("update-ref", "--no-deref", *((ref, value) if value else (b"-d", ref)))
            elif path in self.fork.operation:
                put_file(self._forks_folder + path, own + path)
            else:
                remove_tree(own + path)
        for name in layout.OPERATION:
            if not os.path.lexists(self._forks_folder + name):
                remove_tree(own + name)

    def only_staged(self, paths: Sequence[bytes]) -> Index:
        """Those of the fork's entries whose content is neither in its commit nor staged here."""
        staged, others = self.fork.staged, [self.host.staged]
        others += [self._repository.index_of(self.fork.head.commit)] if paths else []
        return {
            path: stages
            for path in paths
            if len(stages := staged.get(path, ())) == 1 and stages[0].endswith(b" 0")
            if all(content_of(staged, path) != content_of(other, path) for other in others)
        }

    def refresh_index(self) -> None:
        """Call after the files are written: the entries hold the inodes and times of the fork's."""
        top = self._repository.tops[self.name]
        is_written = os.path.normpath(self.name + b"/index") in self._repository.written
        if is_written and os.path.isdir(top):
            self._git.using(WORK_TREE=top).answer("update-index", "-q", "--refresh")
