"""Adds a fork's objects to the host's, before any ref may lead to them."""

from __future__ import annotations

import os
from collections.abc import Collection

from snapcache.forks.git.decisions import Sides, changed
from snapcache.forks.git.index import blobs_in
from snapcache.forks.git.other_files import put_file
from snapcache.forks.git.program import GitError, lines, quoted
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.state import SYMBOLIC, UNKNOWN_CHECKOUT, State

# Its reflog holds the commits that a fork made and left, as HEAD's would after the plain command.
LEFT_COMMITS = "SNAPCACHE_HEAD"


def add_objects(repository: ForkedRepository) -> None:
    # Git takes up a pack once its index is there.
    for path, source in sorted(repository.new_objects(), key=lambda pair: pair[0][-4:] == b".idx"):
        target = repository.common + b"/objects/" + path
        if not os.path.exists(target):
            put_file(source, target)


def new_ids(sides: Sides) -> set[bytes]:
    """All that the fork's refs, stashes, HEADs and indexes have come to name."""
    base, fork, _ = sides
    ids = [fork.refs.get(ref, b"") for ref in changed(base.refs, fork.refs)]
    ids += fork.stashes.keys() - base.stashes.keys()
    for name, after in fork.checkouts.items():
        before = base.checkouts.get(name, UNKNOWN_CHECKOUT)
        ids += [after.head.commit] if after.head != before.head else []
        ids += blobs_in(after.staged, changed(before.staged, after.staged))
    return object_ids(ids)


def complete_history(repository: ForkedRepository, ids: Collection[bytes], host: State) -> None:
    """The host may have pruned what the fork built on. The fork's links then supply it."""
    if not ids or _is_complete(repository, ids):
        return
    wanted = lines([*ids, *(b"^" + known for known in object_ids(host.refs.values()))])
    packs = repository.common + b"/objects/pack"
    # It makes the pack in its own object folder, and then renames it.
    git = repository.fork_git.using(
        OBJECT_DIRECTORY=os.path.dirname(packs),
        ALTERNATE_OBJECT_DIRECTORIES=quoted(repository.scratch + b"/objects"),
    )
    git.answer("pack-objects", "--revs", "-q", packs + b"/pack", feed=wanted)
    if not _is_complete(repository, ids):
        raise GitError("the repository has lost objects that the fork's commits need")


def keep_left_commits(repository: ForkedRepository, host: State, message: bytes) -> None:
    """Those that only the fork's reflogs lead to: amended, rebased, reset or left detached."""
    if not any(b"logs/" in path or b"reftable/" in path for path in repository.written):
        return
    fork = repository.fork
    heads = [one.head.commit for one in fork.checkouts.values()]
    kept = object_ids([*fork.refs.values(), *fork.stashes, *heads, *host.refs.values()])
    listing = ("rev-list", "--ignore-missing", "--reflog", "--all", "--parents", "--stdin")
    feed = lines(b"^" + one for one in kept)
    left = repository.fork_git.answer(*listing, "--reverse", feed=feed)
    if not left:
        return
    known = set((repository.host.answer(*listing, feed=feed) or b"").split())
    rows = [line.split() for line in left.splitlines()]
    known.update(parent for row in rows for parent in row[1:])
    for commit in (row[0] for row in rows if row[0] not in known):
        try:
            complete_history(repository, [commit], host)
        except GitError:
            continue  # the host has pruned its history, so it is none of the fork's making
        repository.host("update-ref", "--create-reflog", "-m", message, LEFT_COMMITS, commit)


def object_ids(values: Collection[bytes]) -> set[bytes]:
    return {value for value in values if value and not value.startswith(SYMBOLIC)}


def _is_complete(repository: ForkedRepository, ids: Collection[bytes]) -> bool:
    words = ("--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
    return repository.host.answer("rev-list", *words, feed=lines(ids)) is not None
