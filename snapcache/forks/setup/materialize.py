"""Puts what a setup installed on the real disk."""

from __future__ import annotations

import os
import sys
from stat import S_IMODE

from snapcache.backends.copy.files import copy_out
from snapcache.backends.sameness import is_same
from snapcache.backends.stack import Layer, Stack
from snapcache.errors import SnapcacheError
from snapcache.forks.installer_caches import output_root
from snapcache.forks.setup.layer_contents import find_outputs, is_open_to_setups
from snapcache.forks.setup.materialized_files import check_replaceable, remember_files
from snapcache.forks.setup.steps import stack_of
from snapcache.forks.setup.work_lock import WORKSPACES, WorkLock
from snapcache.paths import within_any
from snapcache.writing.entries import is_folder, status_of
from snapcache.writing.errors import WriteError
from snapcache.writing.transaction import Transaction
from snapcache_store.digest import digest_bytes
from snapcache_store.network import mount_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator

    from snapcache.forks.setup.setup import Setup


def materialize(setup: Setup) -> int:
    """Counts the files. Beside the output folders, only what the setup changed is overwritten."""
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
            Transaction(task.places, task.workspace, setup.events.warn) as transaction,
        ):
            check_replaceable(task, stack, chosen)
            copier = _Copier(stack, task.workspace, transaction, advance)
            for path in (*setup.changed_paths(), *_outdated_paths(setup)):
                copier.change(path)
            copier.fill_in(made, outputs)
            for path in outputs:
                copier.replace(path)
            transaction.commit()
            remember_files(task, stack, chosen)
            return copier.files
    except WriteError as error:
        raise error.advising("the setup's outputs", "run it again") from error


def _outdated_paths(setup: Setup) -> Iterator[bytes]:
    """Files that an earlier --materialize left as one step made them, and a later step changes."""
    for step in setup.steps[:-1]:
        layer = Stack(step.folder)
        for top in step.installed.made:
            for path in (top, *(child for child, _ in layer.walk(top))):
                own, source = setup.base + b"/" + path, layer.find(path)
                if source and not os.path.isdir(own) and is_same(source, own):
                    yield path


class _Copier:
    """Has the transaction copy parts of the stack to the workspace, and counts their `files`."""

    def __init__(
        self,
        stack: Stack,
        workspace: bytes,
        transaction: Transaction,
        advance: Callable[[int], None],
    ) -> None:
        self._stack = stack
        self._root = workspace + b"/"
        self._transaction = transaction
        self._advance = advance
        self._mount_points = (
            {point for _, point, _ in mount_table()} if sys.platform == "linux" else set()
        )
        self._copied: set[bytes] = set()
        self.files = 0

    def fill_in(self, paths: Iterable[bytes], outputs: Collection[bytes]) -> None:
        """Adds what the workspace lacks. A new folder brings the output folders within it."""
        stack = self._stack
        rest = Stack(stack.base, [*stack.layers, Layer(b"", outputs)], stack.hidden)
        pending = sorted(paths, reverse=True)
        while pending:
            found = status_of(self._root + (path := pending.pop()))
            if found is None and rest.find(path):
                self.replace(path)
            elif is_folder(found):
                pending += rest.entries(path)

    def change(self, path: bytes) -> None:
        """Of the workspace's own paths."""
        source, found = self._stack.find(path), status_of(self._root + path)
        if within_any(path, self._copied) or (source and is_same(source, self._root + path)):
            return
        self._check_place(path)
        if is_folder(found) and not self._stack.keeps_folder(path):
            for output in find_outputs(self._stack.base, (), path + b"/"):
                raise SnapcacheError(
                    f"the setup removes {os.fsdecode(path)}, but did not see {os.fsdecode(output)}"
                    "; nothing was written, so run that step in the workspace"
                )
        if source is None:
            if found:
                self._transaction.remove(path, found)
        elif found and is_folder(found) and is_folder(status := os.lstat(source)):
            self._transaction.adjust(path, found, mode=S_IMODE(status.st_mode))
        else:
            self._transaction.put(path, found, lambda name: self._copy_as_new(path, name))
            self._copied.add(path)

    def replace(self, path: bytes) -> None:
        if within_any(path, self._copied) or self._stack.find(path) is None:
            return
        target = self._root + path
        self._check_place(path)
        if target in self._mount_points and os.path.isdir(target):
            self._replace_content(path)
        else:
            self._transaction.put(path, status_of(target), lambda name: self._copy(path, name))
        self._copied.add(path)

    def _check_place(self, path: bytes) -> None:
        folder = os.path.dirname(self._root + path)
        if os.path.realpath(folder) != folder or not is_open_to_setups(path):
            raise SnapcacheError(
                f"{os.fsdecode(path)} is in .git or behind a link; run it again with --refresh"
            )

    def _copy_as_new(self, path: bytes, name: bytes) -> None:
        """With the time of the recorded install, a build tool would not see the change."""
        self._copy(path, name)
        os.utime(name, follow_symlinks=False)

    def _replace_content(self, folder: bytes) -> None:
        """A volume can't be renamed."""
        wanted = self._stack.entries(folder)
        for name in os.listdir(self._root + folder):
            if (path := folder + b"/" + name) not in wanted and name != b"lost+found":
                self._transaction.remove(path, os.lstat(self._root + path))
        for path in wanted:
            self.replace(path)

    def _copy(self, path: bytes, name: bytes) -> None:
        self.files += copy_out(self._stack, path, name, self._note_progress)

    def _note_progress(self, size: int) -> None:
        self._advance(size)
        self._transaction.check_signals()
