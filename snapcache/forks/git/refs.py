"""Moves the host's refs and stashes, each only from the value that was seen."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from snapcache.forks.git.decisions import Sides
from snapcache.forks.git.program import Git, GitError, lines
from snapcache.forks.git.state import STASH, SYMBOLIC, read_stashes


class HostRefs:
    """`name` is the fork's."""

    def __init__(self, git: Git, sides: Sides, name: str) -> None:
        self.message = f"snapcache: from fork {name}".encode()
        self._git = git
        self._sides = sides

    def move(self, refs: Collection[bytes]) -> list[bytes]:
        """Gives them the fork's values. Returns those for which git refused."""
        if not refs or self._try(refs):
            return []
        return [ref for ref in refs if len(refs) == 1 or not self._try([ref])]

    def is_ancestor(self, older: bytes, newer: bytes) -> bool:
        return self._git.answer("merge-base", "--is-ancestor", older, newer) is not None

    def is_merged(self, base: bytes, fork: bytes, host: bytes) -> bool:
        """Whether the fork went on from `base`, and the host has all that it added."""
        has_gone_back = bool(base) and self.is_ancestor(fork, base)
        return bool(host) and self.is_ancestor(fork, host) and not has_gone_back

    def add_stashes(self, stashes: Mapping[bytes, bytes]) -> None:
        for commit, text in stashes.items():
            if commit not in self._sides.host.stashes:
                self._git("update-ref", "--create-reflog", "-m", text or b"stash", STASH, commit)

    def drop_stashes(self, commits: Collection[bytes]) -> None:
        for commit in commits:
            if self._git.answer("rev-parse", "-q", "--verify", STASH):
                # Numbers shift with each push and drop, so each is looked up just before its use.
                present = [one for one, _ in read_stashes(self._git)]
                if commit in present:
                    self._git("stash", "drop", "-q", f"stash@{{{present.index(commit)}}}")

    def _try(self, refs: Collection[bytes]) -> bool:
        commands, links = [], []
        for ref in refs:
            new, old = self._sides.fork.refs.get(ref, b""), self._sides.host.refs.get(ref, b"")
            if new.startswith(SYMBOLIC):
                links.append((ref, new.removeprefix(SYMBOLIC)))
            elif old.startswith(SYMBOLIC):
                commands.append(b"update %s %s" % (ref, new) if new else b"delete " + ref)
            elif new:
                commands.append(b"update %s %s %s" % (ref, new, old or b"0" * len(new)))
            else:
                commands.append(b"delete %s %s" % (ref, old))
        try:
            feed = lines([b"start", *commands, b"commit"])
            self._git("update-ref", "--no-deref", "-m", self.message, "--stdin", feed=feed)
            for ref, target in links:
                self._git("symbolic-ref", ref, target)
        except GitError:
            return False
        return True
