"""Opens the backend that a fork or its setup runs in."""

from __future__ import annotations

from snapcache.backends.stack import Stack
from snapcache.errors import UnavailableError
from snapcache.paths import record_path
from snapcache_store.errors import is_full_disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.backends.copy.backend import Copy
    from snapcache.backends.overlay.backend import Overlay
    from snapcache.backends.overlay.read_only_host import ReadOnlyHost
    from snapcache.backends.stack import Layer
    from snapcache.forks.git.view import GitView
    from snapcache.forks.recipe import Recipe
    from snapcache.records.task import Task

    Private = Overlay | Copy

OVERLAY, COPY = "overlay", "copy"


def open_private(
    name: str,
    task: Task,
    stack: Stack,
    recipe: Recipe,
    *,
    read_only_host: ReadOnlyHost | None = None,
    home: bytes = b"",
    volatile: bool = False,
    git: GitView | None = None,
    sealed: Sequence[Layer] = (),
) -> Private:
    stack = git.shown(stack) if git else stack
    if name == OVERLAY:
        from snapcache.backends.overlay.backend import Overlay

        return Overlay(
            task.workspace,
            task.scratch_parents,
            in_ram=not recipe.on_disk,
            stack=stack,
            read_only_host=read_only_host,
            extend=git.extend if git else None,
            home=home,
            volatile=volatile,
            mend_renames=not recipe.untraced,
            sealed=sealed,
        )
    from snapcache.backends.copy.backend import Copy

    stack = Stack(stack.base, stack.layers, {*stack.hidden, *own_folders(task)})
    try:
        copy = Copy(task.workspace, task.scratch_parents, stack=stack, home=home)
    except UnavailableError as error:
        if home or not is_full_disk(error.__cause__):
            raise
        task.places.is_cache_full = True
        copy = Copy(task.workspace, task.scratch_parents, stack=stack)
    try:
        if git:
            git.complete(copy)
    except BaseException:
        copy.close()
        raise
    return copy


def own_folders(task: Task) -> list[bytes]:
    """snapcache's, where they are inside the workspace."""
    names = (record_path(root, task.workspace) for root in task.places.roots)
    return [name for name in names if name[:1] != b"/"]
