"""Git on the copy backend, where every path is another: nothing may lead to the host's folders."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from snapcache.backends.copy.backend import Copy
from snapcache.backends.stack import Layer, Stack
from snapcache.forks.git import layout
from snapcache.forks.git.repositories import link_text, linked_folder, read_text
from snapcache.forks.git.sharing import share_store
from snapcache.paths import is_within
from snapcache_store.files import remove_tree

if TYPE_CHECKING:
    from snapcache.forks.git.pins import Area, Pins
    from snapcache.forks.git.program import Git
    from snapcache.records.task import Task


def without_stores(stack: Stack, pins: Pins) -> Stack:
    """Objects are linked afterwards, and not copied."""
    stores = Layer(b"", _stores_in(stack.base, pins))
    return Stack(stack.base, (*stack.layers, stores), stack.hidden)


class Copies:
    """The workspace's `copy`, and one of each git folder outside it."""

    def __init__(self, pins: Pins, task: Task, copy: Copy) -> None:
        self.outside: list[Copy] = []
        self._pins = pins
        self._task = task
        self._copy = copy

    def complete(self, *, lasts: bool, comes_back: bool) -> None:
        pins, task = self._pins, self._task
        for area in pins.outside:
            stack = Stack(area.root, [area.layer], self._unneeded(area))
            self.outside.append(
                Copy(
                    area.root,
                    task.scratch_parents,
                    stack=without_stores(stack, pins),
                    home=area.home if lasts else b"",
                )
            )
        owns = (own for checkouts in pins.repositories.values() for own in checkouts)
        self._copy.elsewhere = {
            own: self.in_fork(own) for own in sorted(owns) if not is_within(own, task.workspace)
        }
        # It names the copy that is complete. A clone is at another path again.
        marker = pins.folder + b"/completed"
        completed = read_text(marker)
        if not pins.repositories or completed == self._copy.view:
            return
        if not completed:
            for common in pins.repositories:
                for store in layout.STORES:
                    share_store(common + b"/" + store, self.in_fork(common) + b"/" + store)
        self._point()
        if not completed and comes_back:
            for copy in (self._copy, *self.outside):
                copy.settle(lambda path: True)
        with open(marker, "wb") as file:
            file.write(self._copy.view)

    def in_fork(self, path: bytes) -> bytes:
        for copy in (self._copy, *self.outside):
            if is_within(path, copy.workspace):
                return copy.view + path[len(copy.workspace) :]
        return path

    def on_host(self, path: bytes) -> bytes:
        for copy in (self._copy, *self.outside):
            if is_within(path, copy.view):
                return copy.workspace + path[len(copy.view) :]
        return path

    def restore_links(self, folder: bytes) -> None:
        """In a copy of the copy, makes each `.git` file lead where the workspace's does."""
        workspace = self._copy.workspace
        for checkouts in self._pins.repositories.values():
            for top in checkouts.values():
                path, text = folder + top[len(workspace) :] + b"/.git", read_text(top + b"/.git")
                if text and os.path.isfile(path):
                    replace_file(path, text + b"\n")

    def close(self) -> None:
        for copy in self.outside:
            copy.close()

    def _point(self) -> None:
        for common, checkouts in self._pins.repositories.items():
            for own, top in checkouts.items():
                own_copy, top_copy = self.in_fork(own), self.in_fork(top)
                if not os.path.isdir(top_copy) or not os.path.isdir(own_copy):
                    continue
                link = top_copy + b"/.git"
                if os.path.realpath(linked_folder(link, top_copy) or link) != own_copy:
                    replace_file(link, link_text(own_copy))
                if own != common:
                    replace_file(own_copy + b"/gitdir", link + b"\n")
                if own != top + b"/.git" or b"worktree" in read_text(own + b"/config").lower():
                    from snapcache.forks.git.program import Git

                    set_work_tree(Git(), own_copy, top_copy)

    def _unneeded(self, area: Area) -> set[bytes]:
        """Other checkouts' submodules; and worktrees that are kept within a bare repository."""
        owns = {own for checkouts in self._pins.repositories.values() for own in checkouts}
        root = area.root + b"/"
        names = os.listdir(root + b"worktrees") if os.path.isdir(root + b"worktrees") else []
        others = [area.root, *(root + b"worktrees/" + name for name in names)]
        unneeded = {(own + b"/modules")[len(root) :] for own in others if own not in owns}
        for name in os.listdir(root):
            path = root + name
            if is_within(self._copy.workspace, path) or os.path.lexists(path + b"/.git"):
                unneeded.add(name)
        return unneeded


def work_tree_of(git: Git, own: bytes, place: bytes) -> tuple[bytes, bytes]:
    """The file that sets `core.worktree`, and where that leads from `place`. Or both empty."""
    for name in reversed(layout.CONFIGS):
        file = own + b"/" + name
        if b"worktree" in read_text(file).lower() and (
            value := git.answer("config", "--file", file, "core.worktree")
        ):
            return file, os.path.normpath(os.path.join(place, value))
    return b"", b""


def set_work_tree(git: Git, own: bytes, top: bytes) -> None:
    """Only where `core.worktree` is set already."""
    file, present = work_tree_of(git, own, own)
    if file and present != top:
        git("config", "--file", file, "core.worktree", os.path.relpath(top, own))


def _stores_in(root: bytes, pins: Pins) -> list[bytes]:
    commons = (common for common in pins.repositories if pins.area_of(common).root == root)
    return [
        (common + b"/" + store)[len(root) + 1 :] for common in commons for store in layout.STORES
    ]


def replace_file(path: bytes, text: bytes) -> None:
    """Never through a link, and never a folder."""
    if os.path.islink(path) or not os.path.isdir(path):
        remove_tree(path)
        with open(path, "xb") as file:
            file.write(text)
