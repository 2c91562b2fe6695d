"""Decides which of a setup's changes make up its layer."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence

from snapcache.backends.contract import Difference
from snapcache.backends.sameness import is_same
from snapcache.backends.stack import Stack
from snapcache.capture.tools import bytecode
from snapcache.forks.edits import is_folder
from snapcache.forks.installer_caches import output_root
from snapcache.forks.setup.steps import GIT_CONFIG, Installed
from snapcache.named_tuple import NamedTuple
from snapcache.paths import folders_above, is_within, within_any


def find_outputs(base: bytes, skipped: Collection[bytes], prefix: bytes = b"") -> Iterator[bytes]:
    """The output folders that a workspace has now."""
    try:
        entries = list(os.scandir(base + b"/" + prefix))
    except OSError:
        return
    for entry in entries:
        path = prefix + entry.name
        if output_root(path):
            yield path
        elif entry.is_dir(follow_symlinks=False) and entry.name != b".git" and path not in skipped:
            yield from find_outputs(base, skipped, path + b"/")


class Sorted(NamedTuple):
    installed: Installed
    # Every path of its layer.
    layered: set[bytes]
    # The workspace's paths on whose state it depends: those that it changed, or wrote as they were.
    written: list[bytes]


def sort_changes(
    differences: Sequence[Difference],
    beneath: Stack,
    declared: Sequence[bytes],
    settled: Collection[bytes],
) -> Sorted:
    """`settled` is what earlier steps have made or changed."""
    outputs, layered = set(declared), set[bytes]()
    made, removed, changed, unlayered, written = (list[bytes]() for _ in range(5))
    new, gone = set(settled), set[bytes]()
    for path, source in differences:
        root, folder = output_root(path, declared), path.rpartition(b"/")[0]
        is_own = bool(root or within_any(path, new))
        if path == b"." or (not is_own and _is_by_product(path)) or within_any(folder, unlayered):
            continue
        if root:
            outputs.add(root)
        before = None if is_own else beneath.find(path)
        if source and before and is_same(before, source):
            written += [] if is_folder(before) else [path]
        elif not is_own and not is_open_to_setups(path):
            unlayered.append(path)
        elif source is None:
            is_top = folder not in gone
            removed += [path] * is_top
            changed += [path] * (is_top and not is_own)
            written += [path] * bool(before)
            gone.add(path)
        elif before:
            changed.append(path)
            written.append(path)
            layered.add(path)
            if is_folder(before) != is_folder(source):
                (gone if is_folder(before) else new).add(path)
        else:
            if not is_own:
                made.append(path)
                new.add(path)
            layered.add(path)
    layered |= folders_above(layered)
    installed = Installed(
        outputs=sorted(outputs), made=made, removed=removed, changed=changed, unlayered=unlayered
    )
    return Sorted(installed, layered, written)


def is_open_to_setups(path: bytes) -> bool:
    """Of git's files, only hooks and settings are plain ones that a layer can hold."""
    is_hook = is_within(path, b".git/hooks") or is_within(path, b".git/info")
    return is_hook or path == GIT_CONFIG or b"/.git/" not in b"/%s/" % path


def _is_by_product(path: bytes) -> bool:
    """Left by merely importing the workspace's modules, or by `git status`."""
    return bytecode.is_in_cache(path) or (b"/" + path).endswith(b"/.git/index")
