"""Where a repository stands, as git tells it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from snapcache.forks.git import layout
from snapcache.forks.git.program import Git
from snapcache.paths import within_any

STASH = b"refs/stash"
SYMBOLIC = b"ref: "
# Marks a part of an operation that is no file, as the repository keeps its refs in a reftable.
IN_TABLE = b"table:"

# A path -> a line for each of its stages, as `git ls-files --stage -v` begins it.
Index = dict[bytes, tuple[bytes, ...]]
# A file within the git folder, and a key -> its values.
Config = dict[tuple[bytes, bytes], tuple[bytes, ...]]


class Head(NamedTuple):
    """`branch` is empty if it is detached, and `commit` if the branch has none yet."""

    branch: bytes
    commit: bytes


class Checkout(NamedTuple):
    """`operation` holds the files of a merge or the like that is under way."""

    head: Head
    staged: Index
    operation: dict[bytes, bytes]


UNKNOWN_CHECKOUT = Checkout(Head(b"?", b""), {}, {})


class State(NamedTuple):
    """A checkout is known by its git folder within the common one: `.` or `worktrees/NAME`."""

    # A name -> an object's id, or SYMBOLIC and another name.
    refs: dict[bytes, bytes]
    # An id -> its message, from the oldest on.
    stashes: dict[bytes, bytes]
    config: Config
    checkouts: dict[bytes, Checkout]

    def stored(self) -> tuple[Any, ...]:
        checkouts = {
            name: (tuple(one.head), one.staged, one.operation)
            for name, one in self.checkouts.items()
        }
        return self.refs, self.stashes, self.config, checkouts

    @classmethod
    def from_stored(cls, stored: tuple[Any, ...]) -> State:
        refs, stashes, config, checkouts = stored
        return cls(
            refs,
            stashes,
            config,
            {name: Checkout(Head(*head), *rest) for name, (head, *rest) in checkouts.items()},
        )


def read_state(git: Git, common: bytes, checkouts: Iterable[bytes]) -> State:
    """A checkout that this git folder lacks is left out."""
    present = [name for name in checkouts if os.path.exists(b"%s/%s/HEAD" % (common, name))]
    main = git.using(DIR=common)
    refs = read_refs(main)
    stashes = read_stashes(main) if refs.pop(STASH, None) else []
    files = {b"config", *(os.path.normpath(name + b"/config.worktree") for name in present)}
    return State(
        refs,
        dict(reversed(stashes)),
        {key: values for file in files for key, values in _read_config(git, common, file).items()},
        {name: _read_checkout(git, common + b"/" + name) for name in present},
    )


def read_refs(git: Git) -> dict[bytes, bytes]:
    refs = {}
    for line in git("for-each-ref", "--format=%(refname) %(objectname) %(symref)").splitlines():
        name, value, target = line.split(b" ")
        if not within_any(name, layout.CHECKOUT_REFS):
            refs[name] = SYMBOLIC + target if target else value
    return refs


def read_stashes(git: Git) -> list[tuple[bytes, bytes]]:
    """Each id and message, from the newest on."""
    listed = git("log", "--walk-reflogs", "--format=%H %gs", STASH, "--").split(b"\n")[:-1]
    return [(line.partition(b" ")[0], line.partition(b" ")[2]) for line in listed]


def read_index(git: Git) -> Index:
    index: Index = {}
    for line in git.fields("ls-files", "-z", "--stage", "-v"):
        entry, _, path = line.partition(b"\t")
        index[path] = (*index.get(path, ()), entry)
    return index


def read_head(git: Git) -> Head:
    branch = git.answer("symbolic-ref", "-q", "HEAD")
    return Head(branch or b"", git.answer("rev-parse", "-q", "--verify", "HEAD") or b"")


def _read_checkout(git: Git, own: bytes) -> Checkout:
    git = git.using(DIR=own)
    operation = {}
    for name in (*layout.OPERATION, *layout.CHECKOUT_REFS):
        for path in _files_at(own + b"/" + name):
            with open(path, "rb") as file:
                operation[path[len(own) + 1 :]] = file.read()
    if os.path.isdir(own + b"/reftable"):
        listing = ("for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname)")
        for line in git(*listing, *layout.OPERATION, *layout.CHECKOUT_REFS).splitlines():
            name, value = line.split()
            operation[IN_TABLE + name] = value
    return Checkout(read_head(git), read_index(git), operation)


def _files_at(path: bytes) -> Iterator[bytes]:
    if os.path.isfile(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (folder + b"/" + name for name in names)


def _read_config(git: Git, common: bytes, file: bytes) -> Config:
    config: Config = {}
    if os.path.exists(common + b"/" + file):
        for line in git.fields("config", "--file", common + b"/" + file, "--list", "-z"):
            key, has_value, value = line.partition(b"\n")
            # A copy has its own: it is at another path.
            if key != b"core.worktree":
                config[file, key] = (*config.get((file, key), ()), value if has_value else b"true")
    return config
