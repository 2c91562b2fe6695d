"""Decides which of a setup's changes make up its layer."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence

from snapcache.backends.contract import Difference
from snapcache.backends.sameness import is_same
from snapcache.backends.stack import Stack
from snapcache.capture.tools import bytecode, installers
from snapcache.forks.edits import is_folder
from snapcache.forks.installer_caches import output_root
from snapcache.forks.setup.steps import Installed
from snapcache.paths import within_any
from snapcache.records.roots import has_trace

_PIECE = 1 << 20


def find_outputs(base: bytes, skipped: Collection[bytes], prefix: bytes = b"") -> Iterator[bytes]:
    """The output folders that a workspace has now."""
    try:
        entries = list(os.scandir(base + b"/" + prefix))
    except OSError:
        return
    for entry in entries:
        path = prefix + entry.name
        if entry.name in installers.OUTPUT_NAMES:
            yield path
        elif entry.is_dir(follow_symlinks=False) and entry.name != b".git" and path not in skipped:
            yield from find_outputs(base, skipped, path + b"/")


def sort_changes(
    differences: Sequence[Difference],
    beneath: Stack,
    declared: Sequence[bytes],
    made_before: Collection[bytes],
) -> tuple[Installed, set[bytes], list[bytes]]:
    """What a step installed, every path of its layer, and the files that it wrote as they were.

    `made_before` is by earlier steps.
    """
    outputs, layered = set(declared), set[bytes]()
    made, removed, unlayered = list[bytes](), list[bytes](), list[bytes]()
    new, gone, rewritten = set(made_before), set[bytes](), list[bytes]()
    for path, source in differences:
        root = output_root(path, declared)
        if path == b"." or (not root and _is_by_product(path)):
            continue
        if root:
            outputs.add(root)
        is_own = bool(root or within_any(path, new))
        if source is None:
            if path.rpartition(b"/")[0] not in gone:
                (removed if is_own else unlayered).append(path)
            gone.add(path)
        elif is_own:
            layered.add(path)
        elif path.rpartition(b"/")[0] in gone:
            gone.add(path)
        elif (before := beneath.find(path)) is None and b"/.git/" not in b"/%s/" % path:
            made.append(path)
            new.add(path)
            layered.add(path)
        elif before is None or not is_same(before, source):
            unlayered.append(path)
            # What replaced a file of the workspace is left out whole.
            if before is None or not is_folder(before):
                gone.add(path)
        elif not is_folder(before):
            rewritten.append(path)
    for path in list(layered):
        while (path := path.rpartition(b"/")[0]) and path not in layered:
            layered.add(path)
    installed = Installed(outputs=sorted(outputs), made=made, removed=removed, unlayered=unlayered)
    return installed, layered, rewritten


def find_holders(view: bytes, paths: Collection[bytes], workspace: bytes) -> list[bytes]:
    """Bytecode does not count: Python gives it the path that it finds it at."""
    return sorted(
        path
        for path in paths
        if not path.endswith(bytecode.ENDING) and has_trace(_pieces(view + b"/" + path), workspace)
    )


def _is_by_product(path: bytes) -> bool:
    """Left by merely importing the workspace's modules, or by `git status`."""
    return bytecode.is_in_cache(path) or (b"/" + path).endswith(b"/.git/index")


def _pieces(path: bytes) -> Iterator[bytes]:
    if os.path.islink(path):
        yield os.readlink(path)
    elif os.path.isfile(path):
        with open(path, "rb", buffering=0) as file:
            while piece := file.read(_PIECE):
                yield piece
