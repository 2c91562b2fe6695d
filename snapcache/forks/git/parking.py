"""Keeps what can't take its place under refs/snapcache/NAME/, where gc leaves it alone."""

from __future__ import annotations

import os
from collections.abc import Iterable

from snapcache.forks.git.decisions import parking_names
from snapcache.forks.git.index import set_entries
from snapcache.forks.git.refs import HostRefs
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.state import Index, read_refs
from snapcache_store.files import remove_tree

# With these, another try makes the same commit, and so parks nothing new.
_SIGNATURE = {
    f"{who}_{field}": value
    for who in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", b"snapcache"), ("EMAIL", b"none"), ("DATE", b"@1 +0000"))
}


class Parking:
    """Each method takes the ref that a thing would be, and returns the one that it is on."""

    def __init__(self, repository: ForkedRepository, refs: HostRefs, fork_name: str) -> None:
        self._repository = repository
        self._refs = refs
        self._fork_name = fork_name

    def park(self, ref: bytes, value: bytes) -> bytes:
        """What an earlier fork or try has parked is never lost."""
        git = self._repository.host
        present = read_refs(git)
        for name in parking_names(self._fork_name, ref, present):
            old = present.get(name, b"")
            if old == value:
                break
            if not old or self._refs.is_ancestor(old, value):
                git("update-ref", "-m", self._refs.message, name, value, old)
                break
        return name

    def park_entries(self, ref: bytes, entries: Index) -> bytes:
        """As a commit with no parent."""
        remove_tree(spare := self._repository.scratch + b"/parked-index")
        git = self._repository.host.using(INDEX_FILE=spare, **_SIGNATURE)
        set_entries(git, entries, {})
        tree = git("write-tree").strip()
        commit = git("commit-tree", "--no-gpg-sign", "-m", self._refs.message, tree).strip()
        return self.park(ref, commit)

    def park_files(self, ref: bytes, paths: Iterable[bytes]) -> bytes:
        """Those that the fork wrote in the git folder."""
        entries: Index = {}
        for path in paths:
            source = self._repository.written[path] or b""
            if os.path.islink(source):
                mode, content = b"120000", os.readlink(source)
            else:
                with open(source, "rb") as file:
                    mode, content = b"100644", file.read()
            blob = self._repository.host("hash-object", "-w", "--stdin", feed=content).strip()
            entries[path] = (b"H %s %s 0" % (mode, blob),)
        return self.park_entries(ref, entries)
