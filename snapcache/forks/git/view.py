"""What a fork's backend shows of git: the pins, and the git folders outside the workspace."""

from __future__ import annotations

import os

from snapcache.backends.scratch import Scratch
from snapcache.backends.stack import Stack
from snapcache.errors import SnapcacheError
from snapcache.forks.git.pins import RESCUED, Pins
from snapcache.forks.git.repositories import find_repositories, tops_below
from snapcache.host.clock import file_clock_after
from snapcache.paths import is_within, within_any
from snapcache_store.files import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from snapcache.backends.contract import Difference
    from snapcache.backends.copy.backend import Copy
    from snapcache.backends.overlay.annex import Annex
    from snapcache.forks.git.copies import Copies
    from snapcache.forks.git.repositories import Repositories
    from snapcache.records.task import Task


class GitView:
    """It lasts if it has a fork's `home`. `since_ns` is when that fork began."""

    def __init__(
        self,
        task: Task,
        stack: Stack,
        *,
        is_copy: bool,
        home: bytes = b"",
        since_ns: int = 0,
        is_frozen: bool = False,
    ) -> None:
        self.task = task
        self.hidden = stack.hidden
        self.is_copy = is_copy
        self.pins = Pins(home and home + b"/git", task.workspace, since_ns)
        for path in (path for layer in stack.layers for path in layer.changed):
            if path.startswith(b".git/") and (source := stack.find(path)):
                self.pins.stand_ins[task.workspace + b"/" + path] = source
        self.copies: Copies | None = None
        # What `bringing_back` has had to put aside, in words.
        self.notes: list[str] = []
        self._is_of_workspace = is_frozen or stack.base == task.workspace
        # Whether an overlay keeps its own state of git once that is applied, as a copy does.
        self.keeps_state = is_copy
        self._home = home
        self._keeps_objects = False
        self._comes_back = True
        self._scratch: Scratch | None = None
        self._to_pin_in_ram: Repositories = {}
        # Its writes in git folders are then no part of its copy.
        self._is_rescued = bool(home) and os.path.isdir(self.pins.folder + RESCUED)
        if home:
            self.pins.load()

    def pin(self, *, comes_back: bool, keeps_objects: bool = False) -> None:
        """Call before a command, and before the backend is opened."""
        self._comes_back = comes_back
        self._keeps_objects = keeps_objects and not self.is_copy
        pins, workspace = self.pins, self.task.workspace
        if pins.repositories or not self._is_of_workspace:
            return
        pins.since_ns = pins.since_ns or file_clock_after(0)
        repositories = self._find()
        if not repositories or (self._home and self._has_own_files(repositories)):
            return
        if not comes_back and not self.is_copy:
            # On a disk, making and removing the pins' folders would add a quarter to a warm fork.
            self._to_pin_in_ram = repositories
            return
        if not self._home:
            self._scratch = Scratch(self.task.scratch_parents, workspace)
            pins.folder = self._scratch.path + b"/git"
        try:
            pins.remove()
            pins.take(repositories, may_skimp=False, index=self.index_of_hook())
            pins.save()
        except OSError as error:
            pins.remove()
            raise _cannot_pin(error) from error

    def extend(self, stack: Stack, ram: bytes) -> tuple[Stack, list[Annex]]:
        """For an overlay, in its namespace. If pinning fails there, git's files are live."""
        if self._to_pin_in_ram:
            self.pins.folder = ram + b"/git"
            try:
                self.pins.take(self._to_pin_in_ram, may_skimp=True, index=self.index_of_hook())
            except OSError:
                return stack, []
            stack = self.pins.over(stack)
        return stack, self.annexes()

    def variables(self) -> dict[bytes, bytes]:
        """For the command. Git would not look above the workspace's mount for its repository."""
        repositories = self.pins.repositories or self._to_pin_in_ram
        tops = (top for checkouts in repositories.values() for top in checkouts.values())
        is_below = any(not is_within(top, self.task.workspace) for top in tops)
        return {b"GIT_DISCOVERY_ACROSS_FILESYSTEM": b"1"} if is_below else {}

    def index_of_hook(self) -> bytes:
        """The index that git has given a hook which runs this fork. It may be a lock."""
        index = self.task.environment.get(b"GIT_INDEX_FILE")
        return os.path.realpath(os.path.join(self.task.workspace, index)) if index else b""

    def shown(self, stack: Stack) -> Stack:
        """What the backend is to show of the workspace."""
        stack = self.pins.over(stack)
        if self.is_copy:
            from snapcache.forks.git.copies import without_stores

            return without_stores(stack, self.pins)
        return stack

    def complete(self, copy: Copy) -> None:
        """Gives a copy its objects, and git folders of its own."""
        from snapcache.forks.git.copies import Copies

        if self._is_rescued:
            return
        self.copies = Copies(self.pins, self.task, copy)
        try:
            self.copies.complete(lasts=bool(self._home), comes_back=self._comes_back)
            if not self._is_of_workspace:
                from snapcache.forks.git.detached import detach

                detach(copy)
        except OSError as error:
            raise _cannot_pin(error) from error

    def outside_differences(self) -> Iterator[Difference]:
        """By absolute path."""
        if self._is_rescued:
            from snapcache.forks.git.rescue import rescued_differences

            yield from rescued_differences(self.pins)
            return
        parts: Sequence[Copy | Annex] = self.copies.outside if self.copies else self.annexes()
        for area, part in zip(self.pins.outside, parts, strict=True):
            for path, source in part.differences():
                yield os.path.normpath(area.root + b"/" + path), source

    def start_anew(self) -> None:
        """An overlay whose changes are applied is pinned again by its next command."""
        if self._home and not self.keeps_state:
            commons = self.pins.repositories
            self.pins.remove()
            for common in commons:
                if is_within(common, self.task.workspace):
                    remove_tree(self._home + b"/upper" + common[len(self.task.workspace) :])

    def close(self) -> None:
        """Call after the backend is closed."""
        if self._keeps_objects:
            self._keep_objects()
        for part in (self.copies, self._scratch):
            if part:
                part.close()
        self._keeps_objects, self.copies, self._scratch = False, None, None

    def annexes(self) -> list[Annex]:
        if not self.pins.outside:
            return []
        from snapcache.backends.overlay.annex import Annex

        return [Annex(Stack(area.root, [area.layer]), area.home) for area in self.pins.outside]

    def _keep_objects(self) -> None:
        """Once a lasting overlay has worked in git: the host's gc knows nothing of its commits."""
        for common in self.pins.repositories:
            area = self.pins.area_of(common)
            home = self._home if area.root == self.task.workspace else area.home
            written = home + b"/upper" + common[len(area.root) :]
            if any(os.path.isdir(written + name) for name in (b"/objects", b"/refs", b"/logs")):
                from snapcache.forks.git.sharing import keep_objects

                keep_objects(common + b"/objects", area.pinned(common) + b"/objects")

    def _find(self) -> Repositories:
        workspace = self.task.workspace
        if self._home and os.path.exists(self._home + b"/survey"):
            return {}
        found = find_repositories(
            workspace, tops_below(workspace, self.hidden) if self.is_copy else ()
        )

        def is_shown(top: bytes) -> bool:
            if is_within(top, workspace):
                return not within_any(top[len(workspace) + 1 :], self.hidden)
            return not self.is_copy

        shown = {
            common: {own: top for own, top in checkouts.items() if is_shown(top)}
            for common, checkouts in found.items()
        }
        # Within a git folder, all is plain files.
        return {
            common: checkouts
            for common, checkouts in shown.items()
            if checkouts and common != workspace
        }

    def _has_own_files(self, repositories: Repositories) -> bool:
        """Pins that came after the fork's writes would pass for what those began with."""
        workspace = self.task.workspace
        return any(
            os.path.lexists(self._home + b"/upper" + common[len(workspace) :])
            for common in repositories
            if is_within(common, workspace)
        )


def _cannot_pin(error: OSError) -> SnapcacheError:
    return SnapcacheError(
        f"the fork can't be given git's files ({os.fsdecode(error.filename or b'.git')}: "
        f"{error.strerror}); mend that, and run it again"
    )
