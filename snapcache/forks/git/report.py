"""Says what a fork has changed in a repository, in git's terms."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from snapcache.backends.sameness import is_same
from snapcache.forks.edits import ADDED, DELETED, MODIFIED
from snapcache.forks.git.decisions import BRANCHES, changed
from snapcache.forks.git.index import content_of
from snapcache.forks.git.objects import object_ids
from snapcache.forks.git.other_files import other_paths
from snapcache.forks.git.program import lines
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.state import UNKNOWN_CHECKOUT, Head
from snapcache.wording import counted

_SHORT_ID = 7
_COMMITS_SHOWN = 10
_KINDS = {BRANCHES: "branch", b"refs/tags/": "tag"}


class GitChange(NamedTuple):
    """`path` is the checkout's `.git`, from the workspace. `commits` are ids and subjects."""

    change: str
    path: bytes
    kind: str
    name: bytes
    old: bytes = b""
    new: bytes = b""
    commits: Sequence[tuple[bytes, bytes]] = ()

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "old": self.old or None,
            "new": self.new or None,
            "commits": [{"id": commit, "subject": subject} for commit, subject in self.commits],
        }

    def summary(self) -> str:
        place = os.fsdecode(os.path.dirname(self.path))
        words = [self.kind, os.fsdecode(self.name), place and f"in {place}"]
        detail = f": {counted(len(self.commits), 'commit')}" if self.commits else ""
        if not detail and self.old and self.new:
            detail = f": {_short(self.old)} -> {_short(self.new)}"
        return " ".join(filter(None, words)) + detail

    def lines(self) -> Iterator[str]:
        yield f"{self.change[0].upper()} {self.summary()}"
        for commit, subject in self.commits[:_COMMITS_SHOWN]:
            yield f"    {_short(commit)} {os.fsdecode(subject)}"
        if len(self.commits) > _COMMITS_SHOWN:
            yield f"    and {len(self.commits) - _COMMITS_SHOWN:,} more"


def link_of(repository: ForkedRepository, name: bytes = b"") -> bytes:
    """The `.git` of a checkout; by default of the outermost."""
    tops = repository.tops | (repository.new_tops if name else {})
    top = tops[name] if name else min(tops.values(), key=len)
    return os.path.relpath(top + b"/.git", repository.view.task.workspace)


def changes_in(repository: ForkedRepository) -> Iterator[GitChange]:
    base, fork, path = repository.base, repository.fork, link_of(repository)
    for ref in sorted(changed(base.refs, fork.refs)):
        prefix = next((prefix for prefix in _KINDS if ref.startswith(prefix)), b"")
        old, new = base.refs.get(ref, b""), fork.refs.get(ref, b"")
        commits = _commits(repository, old, new) if prefix == BRANCHES else []
        kind, name = _KINDS.get(prefix, "ref"), ref.removeprefix(prefix)
        yield GitChange(_how(base.refs, fork.refs, ref), path, kind, name, old, new, commits)
    for name in fork.checkouts:
        yield from _checkout_changes(repository, name)
    for commit in changed(base.stashes, fork.stashes):
        old, new = (commit if commit in side.stashes else b"" for side in (base, fork))
        text = (base.stashes | fork.stashes)[commit]
        yield GitChange(_how(base.stashes, fork.stashes, commit), path, "stash", text, old, new)
    for key in sorted(changed(base.config, fork.config)):
        yield GitChange(_how(base.config, fork.config, key), path, "config", key[1])
    for name, source, is_bookkeeping in other_paths(repository):
        target = repository.common + b"/" + name
        if is_bookkeeping or os.path.isdir(source or target):
            continue
        if not os.path.lexists(target):
            yield from [GitChange(ADDED, path, "git file", name)] if source else ()
        elif not source or not is_same(source, target):
            yield GitChange(MODIFIED if source else DELETED, path, "git file", name)


def _checkout_changes(repository: ForkedRepository, name: bytes) -> Iterator[GitChange]:
    base = repository.base.checkouts.get(name, UNKNOWN_CHECKOUT)
    fork, path = repository.fork.checkouts[name], link_of(repository, name)
    old = b"" if base.head == UNKNOWN_CHECKOUT.head else _target(base.head)
    if old != (new := _target(fork.head)):
        commits = [] if fork.head.branch else _commits(repository, base.head.commit, new)
        yield GitChange(MODIFIED, path, "HEAD", b"", old, new, commits)
    if paths := changed(base.staged, fork.staged):
        committed = repository.index_of(fork.head.commit)
        for one in sorted(paths):
            if content_of(fork.staged, one) != content_of(committed, one):
                yield GitChange(_how(committed, fork.staged, one), path, "staged", one)


def _commits(repository: ForkedRepository, old: bytes, new: bytes) -> list[tuple[bytes, bytes]]:
    """What a ref has gained. For a new one, what no ref had."""
    if not object_ids([new]):
        return []
    known = object_ids([old] if old else list(repository.base.refs.values()))
    feed = lines([new, *(b"^" + one for one in known)])
    words = ("--ignore-missing", "--format=%H %s", "--stdin")
    listed = repository.fork_git.answer("log", *words, feed=feed) or b""
    return [(line.partition(b" ")[0], line.partition(b" ")[2]) for line in listed.splitlines()]


def _how(base: Mapping[Any, object], fork: Mapping[Any, object], key: object) -> str:
    return ADDED if key not in base else MODIFIED if key in fork else DELETED


def _target(head: Head) -> bytes:
    return head.branch or head.commit


def _short(value: bytes) -> str:
    return os.fsdecode(value.removeprefix(BRANCHES) if b"/" in value else value[:_SHORT_ID])
