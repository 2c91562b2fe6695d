"""A private copy of the workspace, on which each side runs from the same starting state."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Self, TypeVar

from snapcache.backends.scratch import Scratch
from snapcache.paths import is_within, record_path, some_of
from snapcache.places import Places
from snapcache.process.descriptors import NULL, PIPE
from snapcache.records.roots import Roots
from snapcache.records.task import Task
from snapcache.tracing.nesting import is_observed
from snapcache.verify.check import CannotCompareError, Rule, describe_error
from snapcache.verify.child import Answer, call_in_child
from snapcache.verify.mirror import Mirror
from snapcache.verify.result import Node, Result, Tree, read_tree
from snapcache.verify.rules import literal_pattern
from snapcache.verify.streams import Streams
from snapcache_store.digest import digest_file
from snapcache_store.files import make_folders

_CAPABILITIES_VERSION = 0x20080522

Value = TypeVar("Value")


class Stage:
    """The workspace is copied once, to a frozen start; the copy that is used is reset from that.

    Each side finds its copy at the workspace's own path, by a bind mount in a private namespace.
    Where the host has none, all that names the workspace is pointed at the copy instead.
    Nothing is copied before the first use.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self.workspace = task.workspace
        self._caches = [
            record_path(root, task.workspace)
            for root in task.places.roots
            if is_within(root, task.workspace)
        ]
        self._numbers = count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_scratch" in vars(self):
            self._scratch.close()

    @cached_property
    def obstacle(self) -> str:
        """Why the copy can't be put at the workspace's path; empty if it can."""
        os.makedirs(self.copy, exist_ok=True)
        try:
            call_in_child(self._enter, Streams(NULL, PIPE, PIPE, False), self._stem())
        except CannotCompareError as error:
            return str(error)
        return ""

    @property
    def copy(self) -> bytes:
        """Tools name things after the workspace's folder, so that name is kept."""
        return self._scratch.path + b"/copy/" + os.path.basename(self.workspace)

    @property
    def seen_at(self) -> bytes:
        return self.copy if self.obstacle else self.workspace

    @cached_property
    def start(self) -> Tree:
        """The tree that every side starts from."""
        return read_tree(self._frozen.target, lambda _, whole, __: whole)

    @property
    def rules(self) -> list[Rule]:
        return [self.rule_for_copy(self.copy)] if self.obstacle else []

    def rule_for_copy(self, path: bytes) -> Rule:
        pattern = literal_pattern(os.fsdecode(path))
        return Rule(pattern, os.fsdecode(self.workspace), "a copy is at another path")

    def notes(self) -> list[str]:
        notes = []
        if self.obstacle:
            notes.append(
                f"this host denies mount namespaces ({self.obstacle}), so both sides ran in a "
                "copy at another path; see `snapcache doctor`"
            )
        if changed := self._frozen.changed_in_source():
            names = some_of([os.fsdecode(path) for path in changed])
            notes.append(f"{names} changed in the workspace itself since verify copied it")
        return notes

    def throwaway_places(self) -> Places:
        return Places({b"SNAPCACHE_DIR": self._stem()})

    def placed(self, task: Task, places: Places | None = None) -> Task:
        """The task as a side must run it. Its options are a copy."""
        move = self.moved
        return Task(
            list(map(move, task.argv)),
            task.options.copy(),
            workspace=self.seen_at,
            folder=move(task.folder),
            environment={name: move(value) for name, value in task.environment.items()},
            places=places or task.places,
        )

    def moved(self, text: bytes) -> bytes:
        return Roots(self.workspace).moved(text, Roots(self.seen_at))

    def reset(self) -> None:
        self._used.refresh()

    def call(self, action: Callable[[], Value], streams: Streams) -> Answer[Value]:
        """Call it in a child process that finds the copy, as it now is, at `seen_at`."""
        is_mounted = not self.obstacle

        def act() -> Value:
            if is_mounted:
                self._enter()
            os.chdir(self.seen_at)
            return action()

        return call_in_child(act, streams, self._stem())

    def run(self, action: Callable[[], int], streams: Streams) -> Result:
        """One side, from the starting state. The action returns an exit status."""
        self.reset()
        status, files = self.call(action, streams)
        return Result(self.read(), status, files)

    def read(self, view: bytes = b"") -> dict[bytes, Node]:
        """The copy as it is now, or another view of it. Files' bytes outlive a reset."""

        def keep(path: bytes, whole: bytes, status: os.stat_result) -> bytes:
            if not view and self._used.is_untouched(path, status):
                return self._frozen.target + b"/" + path
            return self._keep(whole, status)

        tree = read_tree(view or self.copy, keep)
        own = tuple(cache + b"/" for cache in self._caches)
        return {path: node for path, node in tree.items() if not (path + b"/").startswith(own)}

    @cached_property
    def _scratch(self) -> Scratch:
        if is_observed():
            raise CannotCompareError("verify can't work inside another snapcache; run it alone")
        return Scratch(self._task.scratch_parents, self.workspace)

    @cached_property
    def _frozen(self) -> Mirror:
        edit = self.moved if self.obstacle else None
        start = self._scratch.path + b"/start"
        mirror = Mirror(self.workspace, start, emptied=self._caches, edit=edit)
        try:
            mirror.refresh()
        except OSError as error:
            raise CannotCompareError(
                f"the workspace can't be copied ({describe_error(error)}); verify needs room "
                "for two copies under SNAPCACHE_DIR"
            ) from error
        return mirror

    @cached_property
    def _used(self) -> Mirror:
        return Mirror(self._frozen.target, self.copy)

    def _stem(self) -> bytes:
        return b"%s/%d" % (self._scratch.path, next(self._numbers))

    def _keep(self, path: bytes, status: os.stat_result) -> bytes:
        is_shut = not os.access(path, os.R_OK)
        if is_shut:
            os.chmod(path, 0o400)
        kept = b"%s/%s" % (self._scratch.path, digest_file(path).hex().encode())
        if not os.path.exists(kept):
            shutil.copyfile(path, kept)
        if is_shut:
            os.chmod(path, status.st_mode & 0o7777)
        return kept

    def _enter(self) -> None:
        if sys.platform != "linux":
            raise CannotCompareError("they need Linux")
        from snapcache.host import kernel, mounts

        try:
            mounts.enter_mount_namespace()
            places = self._task.places
            if is_within(places.cache, self.workspace):
                # The copy is about to cover it. This process is a child, with Places of its own.
                aside = self._scratch.path + b"/cache"
                for folder in (places.cache, aside):
                    make_folders(folder, sync=False)
                mounts.bind(places.cache, aside)
                places.cache = aside
            mounts.bind(self.copy, self.workspace)
        except OSError as error:
            raise CannotCompareError(error.strerror or str(error)) from error
        if os.geteuid() != 0:
            # A new user namespace grants powers by which a replay would pass over files' modes.
            header = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
            kernel.checked(kernel.libc.capset(header, (ctypes.c_uint32 * 6)()))
