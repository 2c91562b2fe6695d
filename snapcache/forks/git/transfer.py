"""Takes git's part out of a fork's differences, and reports it or brings it to the host."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from snapcache.backends.contract import Difference
from snapcache.backends.scratch import Scratch
from snapcache.errors import SnapcacheError, UnsettledError
from snapcache.forks.edits import DELETED
from snapcache.forks.git.committed import without
from snapcache.forks.git.delivery import Delivery, deliver
from snapcache.forks.git.program import GitError
from snapcache.forks.git.report import GitChange, changes_in, link_of
from snapcache.forks.git.repositories import is_git_folder, link_text, linked_folder
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.sorting import sort_differences
from snapcache.paths import is_within
from snapcache_store.files import remove_tree

if TYPE_CHECKING:
    from snapcache.forks.git.sorting import Written
    from snapcache.forks.git.view import GitView


class UnmergedError(UnsettledError):
    """All is in the host's repository, but some commits wait for a merge."""


def git_changes(
    view: GitView, differences: Sequence[Difference]
) -> tuple[list[Difference], list[GitChange]]:
    """Those that are plain files, and what the others amount to."""
    with Transfer(view, *sort_differences(view, differences), "") as transfer:
        changes = transfer.changes()
        return transfer.files, changes


class Transfer:
    """Use it in a `with` block. `files` and `written` are as `sort_differences` gives them."""

    def __init__(
        self, view: GitView, files: list[Difference], written: dict[bytes, Written], name: str
    ) -> None:
        self._view = view
        self._name = name
        self._scratch = Scratch(view.task.scratch_parents, view.task.workspace)
        self._repositories: list[ForkedRepository] = []
        self._removed: list[ForkedRepository] = []
        self.files = files
        self._written = written

    def __enter__(self) -> Transfer:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    def changes(self) -> list[GitChange]:
        with self._explained("read"):
            self._open()
            removals = (
                GitChange(DELETED, link_of(one), "repository", b"") for one in self._removed
            )
            return [*(c for one in self._repositories for c in changes_in(one)), *removals]

    @contextmanager
    def around_files(self) -> Iterator[list[Difference]]:
        """Gives the files that are to be written within the block."""
        with self._explained():
            self._open()
            # A submodule goes first: the repository around it names its commits.
            deliveries = [deliver(one, self._name) for one in reversed(self._repositories)]
            withheld = {one.common[len(self._view.task.workspace) + 1 :] for one in self._removed}
            for delivery in deliveries:
                withheld |= delivery.withheld(self.files)
        conflicts = [text for delivery in deliveries for text in delivery.conflicts]
        self._view.notes += [text for delivery in deliveries for text in delivery.notes]
        try:
            yield without(self.files, withheld)
        except SnapcacheError as error:
            with suppress(GitError, OSError):
                self._finish(deliveries, is_whole=False)
            error.args = ("; ".join((*conflicts, str(error))),)
            raise
        with self._explained():
            self._finish(deliveries, is_whole=not conflicts)
            conflicts += self._remove_repositories()
        if conflicts:
            raise UnmergedError("; ".join(conflicts))

    def _open(self) -> None:
        for number, (common, written) in enumerate(sorted(self._written.items())):
            os.mkdir(scratch := b"%s/%d" % (self._scratch.path, number))
            is_removed = written.get(b"HEAD", b"") is None
            if is_git_folder(common):
                repository = ForkedRepository(self._view, common, written, scratch)
                (self._removed if is_removed else self._repositories).append(repository)
            elif not is_removed:
                raise GitError(f"the repository {os.fsdecode(common)} is gone")
        if self._view.copies:
            self.files = list(self._with_links_for_host())

    def _with_links_for_host(self) -> Iterator[Difference]:
        """A copy's `.git` files lead to its own git folders."""
        copies, workspace = self._view.copies, self._view.task.workspace
        assert copies
        for number, (path, source) in enumerate(self.files):
            top = os.path.dirname(workspace + b"/" + path)
            is_link = source and os.path.basename(path) == b".git"
            if source and is_link and (folder := linked_folder(source, copies.in_fork(top))):
                wanted = copies.on_host(os.path.normpath(folder))
                if os.path.realpath(linked_folder(top + b"/.git", top) or top + b"/.git") == wanted:
                    continue
                if os.path.normpath(linked_folder(source, top)) != wanted:
                    with open(spare := b"%s/link%d" % (self._scratch.path, number), "wb") as file:
                        file.write(link_text(wanted))
                    yield path, spare
                    continue
            yield path, source

    def _finish(self, deliveries: Sequence[Delivery], *, is_whole: bool) -> None:
        for delivery in deliveries:
            delivery.finish(is_whole=is_whole)
        # A repository that came as plain files is one that both sides have from now on.
        for path, source in self.files:
            common = os.path.dirname(self._view.task.workspace + b"/" + path)
            if source and f"/{os.fsdecode(path)}".endswith("/.git/HEAD") and is_git_folder(common):
                repository = ForkedRepository(self._view, common, {}, self._scratch.path)
                repository.note_agreement(repository.read_host(), {})

    def _remove_repositories(self) -> list[str]:
        """Returns a conflict for each that stays, as the host has worked in it."""
        kept = [one.common for one in self._removed if one.read_host() != one.base]
        prefix = self._view.task.workspace + b"/"
        deleted = {prefix + path for path, source in self.files if source is None}
        for common in (one.common for one in self._removed):
            if not any(is_within(common, other) or is_within(other, common) for other in kept):
                remove_tree(common + b"/HEAD")
                remove_tree(folder := common)
                while (folder := os.path.dirname(folder)) in deleted and not os.listdir(folder):
                    os.rmdir(folder)
        return [
            f"the fork has removed the repository {os.fsdecode(common)}, but it has changed "
            "meanwhile and is kept; remove it if you don't need it"
            for common in kept
        ]

    @contextmanager
    def _explained(self, done: str = "brought back") -> Iterator[None]:
        try:
            yield
        except (GitError, OSError) as error:
            cause = str(error)
            if isinstance(error, OSError):
                cause = f"{os.fsdecode(error.filename or b'.git')}: {error.strerror}"
            raise GitError(f"the fork's work in git can't be {done}: {cause}") from error
