"""Brings one repository's changes to the host: first objects, then refs, and deletions last."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from snapcache.backends.contract import Difference
from snapcache.forks.git import layout, objects
from snapcache.forks.git.checkouts import HostCheckout
from snapcache.forks.git.committed import committed_files
from snapcache.forks.git.config import bring_config, point_git_folders
from snapcache.forks.git.decisions import (
    BRANCHES,
    Sides,
    can_follow,
    changed,
    decide_refs,
    has_moved,
    removed_worktrees,
)
from snapcache.forks.git.index import IndexLock
from snapcache.forks.git.other_files import bring_other_files
from snapcache.forks.git.parking import Parking
from snapcache.forks.git.pins import BEGUN
from snapcache.forks.git.refs import HostRefs
from snapcache.forks.git.repositories import read_text, worktrees_of
from snapcache.forks.git.sides import ForkedRepository
from snapcache.forks.git.state import IN_TABLE, SYMBOLIC, read_refs
from snapcache.forks.git.wording import Wording
from snapcache.paths import is_within, some_paths
from snapcache_store.files import remove_tree, write_atomically

# The next fetch sets these anew, so that a difference calls for no merge.
_FETCHED = (b"refs/remotes/", b"refs/prefetch/")


def deliver(repository: ForkedRepository, fork_name: str) -> Delivery:
    """All that comes before the workspace's files. After an interruption it can be done again."""
    base, fork, files = repository.base, repository.fork, repository.agreed_files
    names = [
        name
        for name in repository.tops
        if name in fork.checkouts and os.path.exists(repository.own_folder(name) + b"/HEAD")
    ]
    objects.add_objects(repository)
    contested = bring_other_files(repository, files)
    with ExitStack() as held:
        locks = {
            name: held.enter_context(IndexLock(repository.own_folder(name)))
            for name in names
            if fork.checkouts[name] != base.checkouts.get(name)
        }
        delivery = Delivery(repository, Sides(base, fork, repository.read_host()), names, fork_name)
        if fork != base and repository.view.pins.folder:
            with suppress(OSError):
                write_atomically(repository.view.pins.folder + BEGUN, b"", sync=False)
        delivery.bring_refs(locks)
    delivery.bring_rest(files, contested)
    return delivery


class Delivery:
    """`conflicts` say what the user has yet to merge, and `notes` what was put aside."""

    def __init__(
        self, repository: ForkedRepository, sides: Sides, names: Sequence[bytes], fork_name: str
    ) -> None:
        self.conflicts: list[str] = []
        self.notes: list[str] = []
        self._repository = repository
        self._sides = sides
        self._checkouts = {name: HostCheckout(repository, sides, name) for name in names}
        self._refs = HostRefs(repository.host, sides, fork_name)
        self._parking = Parking(repository, self._refs, fork_name)
        self._say = Wording(repository)
        # What the next transfer is to compare with. Whatever waits for a merge keeps its old base,
        # and so is said again.
        fork = sides.fork
        self._agreed = fork._replace(refs=dict(fork.refs), checkouts=dict(fork.checkouts))
        self._agreed_files: dict[bytes, bytes] = {}

    def bring_refs(self, locks: dict[bytes, IndexLock]) -> None:
        """`locks` are those of the checkouts that the fork has changed."""
        repository, sides = self._repository, self._sides
        objects.complete_history(repository, objects.new_ids(sides), sides.host)
        objects.keep_left_commits(repository, sides.host, self._refs.message)
        stashes = sides.fork.stashes.items()
        self._refs.add_stashes(
            {one: text for one, text in stashes if one not in sides.base.stashes}
        )
        moved = [name for name in locks if has_moved(sides, name)]
        stayed = self._move_refs(moved) if moved or sides.base.refs != sides.fork.refs else []
        parked = [ref for ref in stayed if self._park_ref(ref)]
        for name, lock in locks.items():
            checkout = self._checkouts[name]
            if checkout.has_followed or name not in moved:
                unplaced = checkout.bring_index(lock)
            else:
                unplaced = changed(checkout.base.staged, checkout.fork.staged)
                self._leave_behind(checkout, parked)
            if checkout.has_followed:
                checkout.bring_operation()
            if entries := checkout.only_staged(unplaced):
                ref = self._parking.park_entries(checkout.ref_for(b"index"), entries)
                self.notes.append(
                    f"{some_paths(entries)}{self._say.place(name)} could not be staged; "
                    f"what the fork staged is in {os.fsdecode(ref)}"
                )

    def bring_rest(self, files: dict[bytes, bytes], contested: Sequence[bytes]) -> None:
        """`files` and `contested` are from `bring_other_files`."""
        repository, (base, fork, _) = self._repository, self._sides
        if keys := bring_config(repository, self._sides):
            self.notes.append(f"both sides changed git's setting {some_paths(keys)}; yours is kept")
        if contested:
            ref = self._parking.park_files(b"refs/git-files", contested)
            self.notes.append(
                f"both sides changed {some_paths(contested)} in {os.fsdecode(repository.common)}; "
                f"yours is kept, and the fork's is in {os.fsdecode(ref)}"
            )
        point_git_folders(repository)
        self._agreed_files = files
        # Until the stashes that the fork has dropped are gone, they remain to be dropped.
        repository.note_agreement(self._agreed._replace(stashes=base.stashes | fork.stashes), files)

    def withheld(self, files: Sequence[Difference]) -> set[bytes]:
        """The files that must wait for a merge, or that would undo the host's new commits."""
        paths: set[bytes] = set()
        for name, one in self._checkouts.items():
            if not one.has_followed and one.fork.head.commit != one.host.head.commit:
                others = [one.host.head.commit, one.base.head.commit or one.host.head.commit]
                paths |= committed_files(self._repository, name, others, files)
        return paths

    def finish(self, *, is_whole: bool) -> None:
        """Call after the files. Unless all came, a popped stash may be all that holds its work."""
        repository, (base, fork, _) = self._repository, self._sides
        for checkout in self._checkouts.values():
            checkout.refresh_index()
        if is_whole:
            self._refs.drop_stashes([one for one in base.stashes if one not in fork.stashes])
            for name in removed_worktrees(self._sides):
                if not os.path.lexists(repository.tops[name] + b"/.git"):
                    remove_tree(repository.own_folder(name))
            repository.note_agreement(self._agreed, self._agreed_files)

    def _move_refs(self, moved: Sequence[bytes]) -> list[bytes]:
        """And the HEADs that can follow. Returns the refs that stay as the host has them."""
        sides, refs, used = self._sides, self._refs, self._branches_in_use()

        def in_use(*but: bytes) -> set[bytes]:
            return {branch for name in used.keys() - set(but) for branch in used[name]}

        followers = [name for name in moved if can_follow(sides, name, in_use(name))]
        free, stayed = decide_refs(sides, in_use(*followers))
        deleted = {ref for ref in free if ref not in sides.fork.refs}
        added = [ref for ref in free if ref not in sides.host.refs]
        in_the_way = {
            ref for ref in deleted for new in added if is_within(ref, new) or is_within(new, ref)
        }
        # A branch that HEAD is to leave may move only once it has.
        checkouts = [self._checkouts[name] for name in followers]
        left = {one.host.head.branch for one in checkouts}
        left -= {one.fork.head.branch for one in checkouts}
        later = (deleted | left.intersection(free)) - in_the_way
        stayed += refs.move(in_the_way)
        stayed += refs.move(sorted(set(free) - later - in_the_way))
        for checkout in checkouts:
            if checkout.fork.head.branch not in stayed:
                checkout.follow()
            elif checkout.host.head.branch in later:
                later.remove(checkout.host.head.branch)
                stayed.append(checkout.host.head.branch)
        return stayed + refs.move(later)

    def _branches_in_use(self) -> dict[bytes, set[bytes]]:
        """By checkout: the branch that it is on, or is rebasing."""
        repository, used = self._repository, {}
        names = {name for name, _ in worktrees_of(repository.common)}
        if repository.host.answer("config", "--type=bool", "core.bare") != b"true":
            names.add(b".")
        for name in names - {*removed_worktrees(self._sides), *repository.new_tops}:
            rebased = (b"/rebase-merge/head-name", b"/rebase-apply/head-name")
            used[name] = {read_text(repository.own_folder(name) + file) for file in rebased}
            used[name].add(
                repository.host_checkout(name).answer("symbolic-ref", "-q", "HEAD") or b""
            )
        return used

    def _park_ref(self, ref: bytes) -> bool:
        """For one that stays as the host has it. Returns whether it waits for a merge."""
        base, fork, host = (side.refs.get(ref, b"") for side in self._sides)
        is_branch, is_fetched = ref.startswith(BRANCHES), ref.startswith(_FETCHED)
        if not fork or fork.startswith(SYMBOLIC):
            if not is_fetched:
                self.notes.append(f"{self._say.ref(ref)} stays, as it has moved or is checked out")
            return False
        if (is_branch or is_fetched) and self._refs.is_merged(base, fork, host):
            return False
        parked = self._parking.park(ref, fork)
        if is_branch and host and not self._refs.is_ancestor(fork, host):
            del self._agreed.refs[ref]
            self._agreed.refs.update({ref: base} if base else {})
            cause = "is checked out or locked" if host == base else "has moved since the fork began"
            self.conflicts.append(
                f"{self._say.ref(ref)} {cause}, so the fork's commits are on "
                f"{os.fsdecode(parked)}; run `{self._say.merge_into(ref, parked)}`"
            )
            return True
        if not is_fetched:
            self.notes.append(
                f"{self._say.ref(ref)} can't be set as in the fork; "
                f"the fork's is {os.fsdecode(parked)}"
            )
        return False

    def _leave_behind(self, checkout: HostCheckout, parked: Sequence[bytes]) -> None:
        """For one that can't follow the fork's. `parked` are the branches that wait for a merge."""
        base, fork, host = checkout.base, checkout.fork, checkout.host
        (branch, commit), place = fork.head, self._say.place(checkout.name)
        if fork.operation and fork.operation != base.operation:
            for path, content in fork.operation.items():
                if path.removeprefix(IN_TABLE) in layout.AUTOSTASHES:
                    self._refs.add_stashes({content.strip(): b"autostash"})
            self.notes.append(
                f"the fork's unfinished merge or rebase{place} was not brought, as HEAD has moved"
            )
        if not commit or self._refs.is_merged(base.head.commit, commit, host.head.commit):
            return
        if commit == base.head.commit or self._refs.is_ancestor(commit, host.head.commit):
            if fork.head != base.head:
                where = os.fsdecode(branch.removeprefix(BRANCHES) or commit[:12])
                self.notes.append(f"HEAD{place} has moved, so it did not go to the fork's {where}")
            return
        self._agreed.checkouts[checkout.name] = base
        if branch not in parked:
            is_on_branch = read_refs(self._repository.host).get(branch) == commit
            ref = branch if is_on_branch else self._parking.park(checkout.ref_for(b"HEAD"), commit)
            self.conflicts.append(
                f"HEAD{place} can't follow the fork's, whose commits are on {os.fsdecode(ref)}; "
                f"run `{self._say.merge(ref, checkout.name)}`"
            )
