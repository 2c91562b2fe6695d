"""What one side of a comparison left: its exit status, its streams and its whole tree."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from snapcache.verify.check import CannotCompareError
from snapcache_store.trees import MAX_DEPTH


class Node(NamedTuple):
    mode: int
    # For a link its text; for a file, where its bytes are kept.
    content: bytes = b""
    # Equal for the paths that are one file.
    inode: tuple[int, int] = (0, 0)


Tree = Mapping[bytes, Node]
# Takes a file's path within its tree, its whole path and its status. Returns where its bytes stay.
Keeper = Callable[[bytes, bytes, os.stat_result], bytes]


@dataclass
class Result:
    tree: Tree
    status: int = 0
    # The file that holds each stream, by its kind of difference.
    streams: Mapping[str, bytes] = field(default_factory=dict)
    # For a setup: the tree before any command ran, and the version of each installed package.
    installed: Tree = field(default_factory=dict)
    dependencies: Mapping[str, str] = field(default_factory=dict)


def read_tree(root: bytes, keep: Keeper) -> dict[bytes, Node]:
    """For a private tree: a folder whose mode shuts us out is opened while it is read."""
    tree = {b".": Node(os.stat(root).st_mode)}
    for path, status in walk(root):
        mode, whole = status.st_mode, root + b"/" + path
        if stat.S_ISREG(mode):
            tree[path] = Node(mode, keep(path, whole, status), (status.st_dev, status.st_ino))
        else:
            tree[path] = Node(mode, os.readlink(whole) if stat.S_ISLNK(mode) else b"")
    return tree


def walk(root: bytes, prefix: bytes = b"") -> Iterator[tuple[bytes, os.stat_result]]:
    """Each folder before its content. For a private tree, as above."""
    check_depth(prefix)
    folder = root + b"/" + prefix
    mode = stat.S_IMODE(os.stat(folder.rstrip(b"/")).st_mode)
    is_shut = not os.access(folder, os.R_OK | os.X_OK)
    if is_shut:
        os.chmod(folder.rstrip(b"/"), mode | 0o500)
    for name in sorted(os.listdir(folder)):
        status = os.lstat(folder + name)
        yield prefix + name, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(root, prefix + name + b"/")
    if is_shut:
        os.chmod(folder, mode)


def check_depth(path: bytes) -> None:
    if path.count(b"/") > MAX_DEPTH:
        top = os.fsdecode(path.partition(b"/")[0])
        raise CannotCompareError(f"{top} is nested more than {MAX_DEPTH} folders deep; flatten it")
