"""How a message names a repository's checkouts and refs, and the commands that it advises."""

from __future__ import annotations

import os
import shlex

from snapcache.forks.git.decisions import BRANCHES
from snapcache.forks.git.repositories import worktrees_of
from snapcache.forks.git.sides import ForkedRepository
from snapcache.paths import is_within


class Wording:
    """A checkout is given by its name; by default it is the repository's first."""

    def __init__(self, repository: ForkedRepository) -> None:
        self._repository = repository

    def place(self, name: bytes = b"") -> str:
        """Nothing for the workspace's own checkout."""
        top = self._other_top(self._top(name))
        return f" in {os.fsdecode(top)}" if top else ""

    def ref(self, ref: bytes) -> str:
        short = b"branch " + ref.removeprefix(BRANCHES) if ref.startswith(BRANCHES) else ref
        return os.fsdecode(short) + self.place()

    def merge(self, ref: bytes, name: bytes = b"") -> str:
        return self._command(self._top(name), b"merge", ref)

    def merge_into(self, branch: bytes, ref: bytes) -> str:
        """In the checkout that is on the branch, or else after switching to it."""
        repository = self._repository
        tops = {b".": os.path.dirname(repository.common), **dict(worktrees_of(repository.common))}
        for name, top in (tops | repository.tops).items():
            is_on_it = repository.host_checkout(name).answer("symbolic-ref", "-q", "HEAD") == branch
            if is_on_it and os.path.lexists(top + b"/.git"):
                return self._command(top, b"merge", ref)
        switch = self._command(self._top(b""), b"switch", branch.removeprefix(BRANCHES))
        return f"{switch} && {self.merge(ref)}"

    def _top(self, name: bytes) -> bytes:
        tops = self._repository.tops
        return tops[name] if name else next(iter(tops.values()))

    def _other_top(self, top: bytes) -> bytes:
        workspace = self._repository.view.task.workspace
        return b"" if is_within(workspace, top) and top in self._repository.tops.values() else top

    def _command(self, top: bytes, *words: bytes) -> str:
        where = (b"-C", top) if self._other_top(top) else ()
        return shlex.join(map(os.fsdecode, (b"git", *where, *words)))
