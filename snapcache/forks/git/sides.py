"""Puts what a fork found and what it has now into folders that git can read."""

from __future__ import annotations

import marshal
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from blake3 import blake3

from snapcache.backends.copy.files import copy_out
from snapcache.backends.stack import Stack
from snapcache.forks.git import layout
from snapcache.forks.git.copies import work_tree_of
from snapcache.forks.git.pinning import Pinning
from snapcache.forks.git.program import Git, lines
from snapcache.forks.git.repositories import worktrees_of
from snapcache.forks.git.state import UNKNOWN_CHECKOUT, Index, State, read_index, read_state
from snapcache.paths import is_within, within_any
from snapcache_store.files import remove_tree, write_atomically

if TYPE_CHECKING:
    from snapcache.forks.git.sorting import Written
    from snapcache.forks.git.view import GitView

_STATE_PATHS = (*layout.MANAGED, *layout.OPERATION, b"worktrees")


class ForkedRepository:
    """One repository, as the fork and the host have it. `scratch` is an empty folder."""

    def __init__(self, view: GitView, common: bytes, written: Written, scratch: bytes) -> None:
        self.view = view
        self.common = common
        self.written = written
        self.scratch = scratch
        # For the host's folder, given DIR. A work tree is named, so that git looks for none.
        self.git = Git().using(WORK_TREE=scratch)
        self.host = self.git.using(DIR=common)
        self._pinned = view.pins.repositories.get(common, {})
        self._agreement = b"%s/agreed-%s" % (
            view.pins.folder,
            blake3(common).hexdigest(8).encode(),
        )

    @cached_property
    def tops(self) -> dict[bytes, bytes]:
        """Of the host's checkouts that the fork shows, by name."""
        tops = {os.path.relpath(own, self.common): top for own, top in self._pinned.items()}
        if not self._pinned:
            named = work_tree_of(self.git, self.common, self.common)[1]
            tops[b"."] = named or os.path.dirname(self.common)
        for name, top in worktrees_of(self.common):
            if is_within(top, self.view.task.workspace):
                tops.setdefault(name, top)
        return tops

    @cached_property
    def new_tops(self) -> dict[bytes, bytes]:
        """Of the worktrees that the fork has added within the workspace, by name."""
        tops = ((name, self.on_host(top)) for name, top in worktrees_of(self.folder))
        return {
            name: top
            for name, top in tops
            if is_within(top, self.view.task.workspace) and name not in self.tops
            if name + b"/gitdir" in self.written and not os.path.exists(self.common + b"/" + name)
        }

    @cached_property
    def folder(self) -> bytes:
        """The fork's git folder; for an overlay, only as much as tells its state."""
        if self.view.copies:
            return self.view.copies.in_fork(self.common)
        folder = self.scratch + b"/fork"
        if self._pinned:
            copy_out(Stack(self._base_folder, hidden=(b"objects", b"modules")), b"", folder)
        for name in sorted(self.tops):
            own, place = (os.path.normpath(top + b"/" + name) for top in (self.common, folder))
            if not os.path.exists(place):
                os.makedirs(os.path.dirname(place), exist_ok=True)
                Pinning(own, place).pin(own, [own])
        for path, source in self.written.items():
            is_file = source is not None and not os.path.isdir(source)
            if within_any(path, _STATE_PATHS) or (path and b"/" not in path and is_file):
                _lay(source, folder + b"/" + path)
        return folder

    @cached_property
    def fork_git(self) -> Git:
        """It sees the objects of both sides, and writes to neither."""
        objects = self.scratch + b"/objects"
        for name in (b"/info", b"/pack"):
            os.makedirs(objects + name)
        others = [self.common]
        if self.view.copies:
            others.append(self.folder)
        else:
            others += [self._base_folder] if self._pinned else []
            for path, source in self.new_objects():
                os.makedirs(os.path.dirname(objects + b"/" + path), exist_ok=True)
                os.symlink(source, objects + b"/" + path)
        stores = (other + b"/objects" for other in others)
        with open(objects + b"/info/alternates", "wb") as file:
            file.write(lines(filter(os.path.isdir, stores)))
        return self.git.using(DIR=self.folder, OBJECT_DIRECTORY=objects)

    @cached_property
    def fork(self) -> State:
        return read_state(self.fork_git, self.folder, {**self.tops, **self.new_tops})

    @cached_property
    def base(self) -> State:
        if self._agreed:
            return State.from_stored(self._agreed[0])
        if self._pinned:
            return read_state(self.fork_git, self._base_folder, self.tops)
        return self._guess_base()

    @property
    def agreed_files(self) -> dict[bytes, bytes]:
        """The digests of other files that the fork has put in the host's git folder."""
        return dict(self._agreed[1]) if self._agreed else {}

    def own_folder(self, name: bytes) -> bytes:
        """The git folder of one of the host's checkouts."""
        return os.path.normpath(self.common + b"/" + name)

    def host_checkout(self, name: bytes) -> Git:
        return self.git.using(DIR=self.own_folder(name))

    def read_host(self) -> State:
        return read_state(self.git, self.common, self.tops)

    def note_agreement(self, state: State, files: dict[bytes, bytes]) -> None:
        """It is the base of the next transfer."""
        if self.view.pins.folder:
            write_atomically(self._agreement, marshal.dumps((state.stored(), files)), sync=True)

    def new_objects(self) -> Iterator[tuple[bytes, bytes]]:
        """Each file's path within `objects`, and its source."""
        for path, source in self.written.items():
            store, _, name = path.partition(b"/")
            if not source or store != b"objects" or not layout.is_object_file(name):
                continue
            # A link to one of the host's seems changed whenever another link is made to it.
            if not self.view.copies or os.stat(source).st_mtime_ns >= self.view.pins.since_ns:
                yield name, source

    def index_of(self, commit: bytes) -> Index:
        """What is staged right after that commit is checked out."""
        git = self.fork_git.using(INDEX_FILE=self.scratch + b"/index-of-commit")
        git("read-tree", commit or b"--empty")
        return read_index(git)

    def on_host(self, path: bytes) -> bytes:
        return self.view.copies.on_host(path) if self.view.copies else path

    @cached_property
    def _agreed(self) -> tuple[tuple[object, ...], dict[bytes, bytes]] | None:
        with (
            suppress(FileNotFoundError, EOFError, ValueError, TypeError),
            open(self._agreement, "rb") as file,
        ):
            state, files = marshal.load(file)
            return state, files
        return None

    @property
    def _base_folder(self) -> bytes:
        return self.view.pins.area_of(self.common).pinned(self.common)

    def _guess_base(self) -> State:
        """Without pins, the host's state serves as far as its files are older than the fork."""
        host = self.read_host()

        def is_old(*names: bytes) -> bool:
            paths = [self.common + b"/" + name for name in names]
            paths += [folder for path in paths for folder, _, _ in os.walk(path)]
            since = self.view.pins.since_ns
            return all(os.stat(path).st_ctime_ns < since for path in paths if os.path.exists(path))

        has_old_refs = is_old(b"refs", b"packed-refs", b"reftable")
        checkouts = {}
        for name, one in host.checkouts.items():
            staged = one.staged if is_old(name + b"/index") else self.index_of(one.head.commit)
            known = one if has_old_refs and is_old(name + b"/HEAD") else UNKNOWN_CHECKOUT
            checkouts[name] = known._replace(staged=staged, operation={})
        return State(
            host.refs if has_old_refs else {},
            host.stashes if has_old_refs else {},
            host.config if is_old(b"config") else {},
            checkouts,
        )


def _lay(source: bytes | None, target: bytes) -> None:
    with suppress(NotADirectoryError):
        if source is None or not (os.path.isdir(source) and os.path.isdir(target)):
            remove_tree(target)
    if source and os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif source and os.path.isfile(source) and not layout.is_transient(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copy2(source, target)
