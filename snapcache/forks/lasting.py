"""Changes the writes that a named fork has kept, while nothing has them mounted."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Mapping
from typing import Any

from snapcache.backends.copy import Copy, clone_copy
from snapcache.backends.copying import copy_out
from snapcache.backends.stack import Stack
from snapcache.backends.upper import OPAQUE, is_opaque, is_whiteout
from snapcache.forks.applying import within_any
from snapcache.forks.comparing import is_folder
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.opening import Private


def forget_changes(backend: Private, home: bytes, layered: Collection[bytes]) -> None:
    """Once applied, they would only hide later edits. Those over a layer have to stay."""
    if isinstance(backend, Copy):
        backend.settle(lambda path: not within_any(path, layered))
    elif os.path.isdir(home + b"/upper"):
        _prune(home + b"/upper", b"", layered)


def clone_changes(home: bytes, new_home: bytes, state: Mapping[str, Any]) -> None:
    if os.path.isdir(home + b"/upper"):
        os.mkdir(new_home + b"/work")
        _clone_upper(home + b"/upper", new_home + b"/upper")
    elif os.path.isdir(home + b"/copy"):
        holders = [path for _, details in state["layers"] for path in details["holders"]]
        clone_copy(home, new_home, os.path.basename(state["workspace"]), holders)


def _prune(upper: bytes, prefix: bytes, layered: Collection[bytes]) -> None:
    for entry in list(os.scandir(upper + b"/" + prefix)):
        path = prefix + entry.name
        if not any(within_any(root, [path]) for root in layered):
            remove_tree(entry.path)
        elif path not in layered and is_folder(entry.path) and not is_opaque(entry.path):
            _prune(upper, path + b"/", layered)


def _clone_upper(upper: bytes, target: bytes) -> None:
    stack = Stack(upper)
    copy_out(stack, b"", target)
    for path, entry in stack.walk(b""):
        if is_whiteout(entry.stat(follow_symlinks=False)):
            os.mknod(target + b"/" + path, stat.S_IFCHR, 0)
        elif entry.is_dir(follow_symlinks=False) and is_opaque(entry.path):
            os.setxattr(target + b"/" + path, OPAQUE, b"y")
