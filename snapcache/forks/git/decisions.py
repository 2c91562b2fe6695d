"""Decides what becomes of a fork's refs and HEAD, from three states. Nothing here runs git."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from itertools import count
from typing import NamedTuple, TypeVar

from snapcache.forks.git.state import UNKNOWN_CHECKOUT, Head, State

Key = TypeVar("Key")
PARKED = b"refs/snapcache/"
BRANCHES = b"refs/heads/"


class Sides(NamedTuple):
    """`base` is what the fork found, or what the two last agreed on."""

    base: State
    fork: State
    host: State


def changed(base: Mapping[Key, object], now: Mapping[Key, object]) -> list[Key]:
    return [key for key in {**base, **now} if base.get(key) != now.get(key)]


def three_way(
    base: Mapping[Key, object], fork: Mapping[Key, object], host: Mapping[Key, object]
) -> tuple[list[Key], list[Key]]:
    """The keys that only the fork has changed, and those that the two have changed differently."""
    differing = [key for key in changed(base, fork) if fork.get(key) != host.get(key)]
    return (
        [key for key in differing if host.get(key) == base.get(key)],
        [key for key in differing if host.get(key) != base.get(key)],
    )


def has_moved(sides: Sides, name: bytes) -> bool:
    """Whether the fork has moved a checkout's HEAD, or begun or ended an operation there."""
    base, fork = sides.base.checkouts.get(name, UNKNOWN_CHECKOUT), sides.fork.checkouts[name]
    return (base.head, base.operation) != (fork.head, fork.operation)


def can_follow(sides: Sides, name: bytes, in_use: Container[bytes]) -> bool:
    """Whether the host's checkout may go where the fork's is. `in_use` are others' branches."""
    base = sides.base.checkouts.get(name, UNKNOWN_CHECKOUT)
    fork, host = sides.fork.checkouts[name], sides.host.checkouts[name]
    # An interrupted try may have moved the branch, or HEAD too, or some of the operation's files.
    halfway = Head(base.head.branch, sides.fork.refs.get(base.head.branch, b""))
    if host.head not in (base.head, fork.head) and not (halfway.branch and host.head == halfway):
        return False
    if any(
        host.operation.get(path) != fork.operation.get(path)
        for path in changed(base.operation, host.operation)
    ):
        return False
    branch = fork.head.branch
    if host.head == fork.head or not branch:
        return True
    expected = (sides.base.refs.get(branch), sides.fork.refs.get(branch))
    return branch not in in_use and sides.host.refs.get(branch) in expected


def decide_refs(sides: Sides, in_use: Container[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The refs to move, make or delete; and those that must stay as the host has them.

    A branch that is `in_use` stays: its checkout's next commit would undo the fork's.
    """
    free, contested = three_way(sides.base.refs, sides.fork.refs, sides.host.refs)
    return (
        sorted(ref for ref in free if ref not in in_use),
        sorted(contested + [ref for ref in free if ref in in_use]),
    )


def removed_worktrees(sides: Sides) -> list[bytes]:
    """Those that the fork has removed, and that the host has not worked in since."""
    gone = sides.base.checkouts.keys() - sides.fork.checkouts.keys() - {b"."}
    return [name for name in gone if sides.host.checkouts.get(name) == sides.base.checkouts[name]]


def parking_names(fork_name: str, ref: bytes, taken: Collection[bytes]) -> list[bytes]:
    """Where a fork's ref may be parked: those of its places that exist, and last a free one."""
    stem = "".join(c if c.isalnum() or c in "._-+@" else "-" for c in fork_name).encode()
    if b".." in stem or stem.endswith((b".", b".lock")):
        stem = stem.replace(b".", b"-")
    leaf = ref.removeprefix(BRANCHES if ref.startswith(BRANCHES) else b"refs/")
    names = []
    for number in count(1):
        folder = b"%s%s/" % (PARKED, stem)
        # With a number the name is flat, so that no ref can be in the way of its folders.
        name = folder + (leaf if number == 1 else b"%s-%d" % (leaf.replace(b"/", b"-"), number))
        if name in taken:
            names.append(name)
        elif folder[:-1] in taken:
            stem += b"-"
        elif not any(name.startswith(o + b"/") or o.startswith(name + b"/") for o in taken):
            break
    return [*names, name]
