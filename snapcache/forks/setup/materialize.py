"""Puts what a setup installed on the real disk."""

from __future__ import annotations

import os
from stat import S_ISDIR

from snapcache.backends.copy.files import copy_out
from snapcache.backends.stack import Layer, Stack
from snapcache.errors import SnapcacheError
from snapcache.forks.installer_caches import output_root
from snapcache.forks.setup.materialized_files import check_replaceable, remember_files
from snapcache.forks.setup.steps import stack_of
from snapcache.forks.setup.work_lock import WORKSPACES, WorkLock
from snapcache_store.digest import digest_bytes
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from snapcache.forks.setup.setup import Setup

# Fixed names, so that the next run clears what a killed one left.
_NEW, _OLD = b"/.snapcache-new", b"/.snapcache-old"


def materialize(setup: Setup) -> int:
    """An output folder is replaced whole; elsewhere nothing is overwritten. Counts the files."""
    task = setup.task
    stack = stack_of(setup.base, setup.installed())
    declared = []
    if task.options.outputs:
        from snapcache.capture.declared import declared_outputs

        declared = declared_outputs(task)
    made = [path for step in setup.steps for path in step.installed.made]
    outputs = [path for path in sorted(stack.hidden) if output_root(path, declared) == path]
    chosen = [path for path in outputs if not output_root(path) and stack.find(path)]
    try:
        with (
            WorkLock(task.places, WORKSPACES, digest_bytes(task.workspace)),
            setup.events.progress("materializing") as advance,
        ):
            check_replaceable(task, stack, chosen)
            # A new folder may hold an output folder, which is copied in its own turn.
            rest = Stack(stack.base, [*stack.layers, Layer(b"", outputs)], stack.hidden)
            count = sum(_fill_in(rest, path, task.workspace, advance) for path in made)
            count += sum(_replace(stack, path, task.workspace, advance) for path in outputs)
            remember_files(task, stack, chosen)
            return count
    except OSError as error:
        place = os.fsdecode(error.filename or task.workspace)
        raise SnapcacheError(
            f"the setup's outputs can't be written ({place}: {error.strerror}); "
            "mend that, and run it again"
        ) from error


def _fill_in(stack: Stack, path: bytes, workspace: bytes, advance: Callable[[int], None]) -> int:
    try:
        mode = os.lstat(workspace + b"/" + path).st_mode
    except FileNotFoundError:
        return _replace(stack, path, workspace, advance)
    children = stack.entries(path) if S_ISDIR(mode) else ()
    return sum(_fill_in(stack, child, workspace, advance) for child in children)


def _replace(stack: Stack, path: bytes, workspace: bytes, advance: Callable[[int], None]) -> int:
    if stack.find(path) is None:
        return 0
    target = workspace + b"/" + path
    folder = os.path.dirname(target)
    if os.path.realpath(folder) != folder or b"/.git/" in b"/%s/" % path:
        raise SnapcacheError(
            f"{os.fsdecode(path)} is in .git or behind a link; run it again with --refresh"
        )
    new, old = folder + _NEW, folder + _OLD
    remove_tree(new)
    remove_tree(old)
    try:
        count = copy_out(stack, path, new, advance)
        if os.path.lexists(target):
            os.rename(target, old)
        os.rename(new, target)
    finally:
        remove_tree(new)
    remove_tree(old)
    return count
