"""Brings one repository's changes to the host: first objects, then refs, and deletions last."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from snapcache.backends.contract import Difference
from snapcache.forks.git import layout, objects
from snapcache.forks.git.committed import committed_files
from snapcache.forks.git.copies import set_work_tree, work_tree_of
from snapcache.forks.git.decisions import (
    BRANCHES,
    Sides,
    can_follow,
    changed,
    decide_refs,
    has_moved,
    three_way,
)
from snapcache.forks.git.index import IndexLock, blobs_in, content_of, merge_index, set_entries
from snapcache.forks.git.other_files import bring_other_files, put_file
from snapcache.forks.git.program import Git
from snapcache.forks.git.refs import HostRefs
from snapcache.forks.git.repositories import read_text
from snapcache.forks.git.sides import ForkedRepository, worktrees_of
from snapcache.forks.git.state import SYMBOLIC, UNKNOWN_CHECKOUT, Checkout, Index
from snapcache.paths import is_within, some_paths
from snapcache_store.files import remove_tree

# The next fetch sets these anew, so that a difference calls for no merge.
_FETCHED = (b"refs/remotes/", b"refs/prefetch/")


class Delivery:
    """Every step can be taken again after an interruption. `name` is the fork's.

    `conflicts` say what the user has yet to merge, and `notes` what was put aside.
    """

    def __init__(self, repository: ForkedRepository, name: str) -> None:
        self.conflicts: list[str] = []
        self.notes: list[str] = []
        self._repository = repository
        self._name = name
        self._files = repository.agreed_files
        # The checkouts that went where the fork's are, and the refs that did not.
        self._followers: set[bytes] = set()
        self._stayed: list[bytes] = []
        # Where each of those refs is parked, and what the next transfer is to compare with.
        self._parked: dict[bytes, bytes] = {}
        self._agreed = repository.fork._replace(
            refs=dict(repository.fork.refs), checkouts=dict(repository.fork.checkouts)
        )

    def begin(self) -> None:
        """All that comes before the workspace's files."""
        repository = self._repository
        base, fork = repository.base, repository.fork
        names = [
            name
            for name in repository.tops
            if name in fork.checkouts and os.path.exists(self._own(name) + b"/HEAD")
        ]
        objects.add_objects(repository)
        contested_files = bring_other_files(repository, self._files)
        with ExitStack() as held:
            locks = {
                name: held.enter_context(IndexLock(self._own(name)))
                for name in names
                if fork.checkouts[name] != base.checkouts.get(name)
            }
            self._names, self._sides = names, Sides(base, fork, repository.read_host())
            self._refs = HostRefs(repository.host, self._sides, self._name)
            objects.complete_history(repository, set(self._new_ids()), self._sides.host)
            objects.keep_left_commits(repository, self._sides.host, self._refs.message)
            self._refs.add_stashes({c: t for c, t in fork.stashes.items() if c not in base.stashes})
            self._move_refs([name for name in locks if has_moved(self._sides, name)])
            for name, lock in locks.items():
                self._bring_checkout(name, lock)
        self._report_refs()
        self._bring_config()
        self._park_files(contested_files)
        self._point_folders()
        # Until the stashes that the fork has dropped are gone, they remain to be dropped.
        stashes = base.stashes | fork.stashes
        repository.note_agreement(self._agreed._replace(stashes=stashes), self._files)

    def withheld(self, files: Sequence[Difference]) -> set[bytes]:
        """The files that must wait for a merge, or that would undo the host's new commits."""
        paths: set[bytes] = set()
        for name in set(self._names) - self._followers:
            base, fork, host = self._checkouts(name)
            if fork.head.commit != host.head.commit:
                others = [host.head.commit, base.head.commit or host.head.commit]
                paths |= committed_files(self._repository, name, others, files)
        return paths

    def finish(self, *, is_whole: bool) -> None:
        """Call after the files. Unless all came, a popped stash may be all that holds its work."""
        repository, (base, fork, _) = self._repository, self._sides
        for name in self._names:
            before, after, _ = self._checkouts(name)
            if before.staged != after.staged and os.path.isdir(top := repository.tops[name]):
                # The entries hold the inodes and times of the fork's files.
                self._git(name).using(WORK_TREE=top).answer("update-index", "-q", "--refresh")
        if is_whole:
            self._refs.drop_stashes([one for one in base.stashes if one not in fork.stashes])
            for name in self._removed_worktrees():
                if not os.path.lexists(repository.tops[name] + b"/.git"):
                    remove_tree(self._own(name))
            repository.note_agreement(self._agreed, self._files)

    def _new_ids(self) -> Iterator[bytes]:
        base, fork, _ = self._sides
        yield from objects.object_ids(
            [fork.refs.get(r, b"") for r in changed(base.refs, fork.refs)]
        )
        yield from fork.stashes.keys() - base.stashes.keys()
        for name, after in fork.checkouts.items():
            before = base.checkouts.get(name, UNKNOWN_CHECKOUT)
            if after.head.commit and after.head != before.head:
                yield after.head.commit
            yield from blobs_in(after.staged, changed(before.staged, after.staged))

    def _move_refs(self, moved: Sequence[bytes]) -> None:
        sides, refs = self._sides, self._refs
        if not moved and sides.base.refs == sides.fork.refs:
            return
        used = self._branches_in_use()

        def in_use(*but: bytes) -> set[bytes]:
            return {branch for name in used.keys() - set(but) for branch in used[name]}

        followers = {name for name in moved if can_follow(sides, name, in_use(name))}
        free, self._stayed = decide_refs(sides, in_use(*followers))
        deleted = {ref for ref in free if ref not in sides.fork.refs}
        added = [ref for ref in free if ref not in sides.host.refs]
        # A branch that HEAD is to leave may move only once it has.
        left = {
            name: branch
            for name in followers
            if (branch := sides.host.checkouts[name].head.branch) in free
            if branch != sides.fork.checkouts[name].head.branch
        }
        in_the_way = {
            ref for ref in deleted for new in added if is_within(ref, new) or is_within(new, ref)
        }
        later = {*deleted, *left.values()} - in_the_way
        self._stayed += refs.move(in_the_way)
        self._stayed += refs.move([ref for ref in free if ref not in later | in_the_way])
        for name in followers:
            if sides.fork.checkouts[name].head.branch not in self._stayed:
                self._move_head(name)
                self._followers.add(name)
            elif left.get(name) in later:
                later.remove(left[name])
                self._stayed.append(left[name])
        self._stayed += refs.move(later)
        for ref in self._stayed:
            self._park_ref(ref)

    def _branches_in_use(self) -> dict[bytes, set[bytes]]:
        """By checkout: the branch that it is on, or is rebasing."""
        repository, used = self._repository, {}
        names = {name for name, _ in worktrees_of(repository.common)}
        if self._sides.host.config.get((b"config", b"core.bare")) != (b"true",):
            names.add(b".")
        for name in names - {*self._removed_worktrees(), *repository.new_tops}:
            rebased = (b"/rebase-merge/head-name", b"/rebase-apply/head-name")
            used[name] = {read_text(self._own(name) + file) for file in rebased}
            used[name].add(self._git(name).answer("symbolic-ref", "-q", "HEAD") or b"")
        return used

    def _removed_worktrees(self) -> list[bytes]:
        """Those that the fork has removed, and that the host has not worked in since."""
        base, fork, host = self._sides
        gone = base.checkouts.keys() - fork.checkouts.keys() - {b"."}
        return [name for name in gone if host.checkouts.get(name) == base.checkouts[name]]

    def _move_head(self, name: bytes) -> None:
        _, fork, host = self._checkouts(name)
        git, new, old = self._git(name), fork.head, host.head
        # `git status` and `git checkout -` look for this wording.
        names = tuple(head.branch.removeprefix(BRANCHES) or head.commit for head in (old, new))
        moving = b"checkout: moving from %s to %s" % names
        if new.branch and new.branch != old.branch:
            git("symbolic-ref", "-m", moving, "HEAD", new.branch)
        elif not new.branch and new != old:
            git("update-ref", "--no-deref", "-m", moving, "HEAD", new.commit, old.commit)

    def _park_ref(self, ref: bytes) -> None:
        base, fork, host = (side.refs.get(ref, b"") for side in self._sides)
        if fork and not fork.startswith(SYMBOLIC):
            if (ref.startswith((BRANCHES, *_FETCHED))) and self._refs.is_merged(base, fork, host):
                return
            self._parked[ref] = self._refs.park(ref, fork)
        if ref.startswith(_FETCHED):
            return
        if ref not in self._parked:
            self.notes.append(f"{self._describe(ref)} stays, as it has moved or is checked out")
        elif ref.startswith(BRANCHES) and not (host and self._refs.is_ancestor(fork, host)):
            # It is said again until it is merged.
            self._agreed.refs.pop(ref)
            self._agreed.refs.update({ref: base} if base else {})

    def _bring_checkout(self, name: bytes, lock: IndexLock) -> None:
        repository = self._repository
        base, fork, host = self._checkouts(name)
        if name in self._followers or not has_moved(self._sides, name):
            unplaced = merge_index(
                self._git(name),
                lock,
                base.staged,
                fork.staged,
                host.staged,
                b"%s/%s/index" % (repository.folder, name),
                repository.scratch + b"/index",
            )
        else:
            unplaced = changed(base.staged, fork.staged)
            self._park_head(name)
        if name in self._followers:
            self._bring_operation(name)
        if unplaced:
            self._park_index(name, unplaced)

    def _bring_operation(self, name: bytes) -> None:
        _, fork, host = self._checkouts(name)
        own, source = self._own(name) + b"/", b"%s/%s/" % (self._repository.folder, name)
        for path in changed(host.operation, fork.operation):
            if path in fork.operation:
                put_file(source + path, own + path)
            else:
                remove_tree(own + path)
        for folder in layout.OPERATION:
            if not os.path.lexists(source + folder):
                remove_tree(own + folder)

    def _park_head(self, name: bytes) -> None:
        """For a checkout that can't follow the fork's."""
        base, fork, host = self._checkouts(name)
        commit, branch = fork.head.commit, fork.head.branch
        if fork.operation != base.operation:
            stashes = (fork.operation.get(path, b"").strip() for path in layout.AUTOSTASHES)
            self._refs.add_stashes(dict.fromkeys(filter(None, stashes), b"autostash"))
            if fork.operation:
                self.notes.append(
                    f"the fork's unfinished merge or rebase{self._place(name)} was not brought, "
                    "as HEAD has moved"
                )
        if not commit or self._refs.is_merged(base.head.commit, commit, host.head.commit):
            return
        has_commits = not (host.head.commit and self._refs.is_ancestor(commit, host.head.commit))
        if has_commits and commit != base.head.commit:
            self._agreed.checkouts[name] = base
        if branch in self._parked:
            return
        if has_commits and commit != base.head.commit:
            ref = branch if branch and branch not in self._stayed else b""
            ref = ref or self._refs.park(os.path.normpath(b"refs/%s/HEAD" % name), commit)
            self.conflicts.append(
                f"HEAD{self._place(name)} can't follow the fork's, whose commits are on "
                f"{os.fsdecode(ref)}; run `{self._merge_command(name, ref)}`"
            )
        elif fork.head != base.head:
            where = os.fsdecode(branch.removeprefix(BRANCHES) or commit[:12])
            self.notes.append(f"HEAD{self._place(name)} has moved, so it did not go to {where}")

    def _park_index(self, name: bytes, paths: Sequence[bytes]) -> None:
        """A version that was staged may be in no file and no commit."""
        repository, fork = self._repository, self._sides.fork.checkouts[name]
        committed, host = repository.index_of(fork.head.commit), self._sides.host.checkouts[name]
        entries: Index = {
            path: stages
            for path in paths
            if len(stages := fork.staged.get(path, ())) == 1 and stages[0].endswith(b" 0")
            if content_of(fork.staged, path)
            not in (content_of(committed, path), content_of(host.staged, path))
        }
        if entries:
            ref = self._park_entries(os.path.normpath(b"refs/%s/index" % name), entries)
            self.notes.append(
                f"{some_paths(entries)}{self._place(name)} could not be staged; "
                f"what the fork staged is in {ref}"
            )

    def _park_files(self, paths: Sequence[bytes]) -> None:
        repository, entries = self._repository, {}
        for path in paths:
            source = repository.written[path] or b""
            if os.path.islink(source):
                content = os.readlink(source)
            else:
                with open(source, "rb") as file:
                    content = file.read()
            blob = repository.host("hash-object", "-w", "--stdin", feed=content).strip()
            entries[path] = (b"H 100644 %s 0" % blob,)
        if entries:
            ref = self._park_entries(b"refs/git-files", dict(entries))
            self.notes.append(
                f"both sides changed {some_paths(paths)} in {os.fsdecode(repository.common)}; "
                f"yours is kept, and the fork's is in {ref}"
            )

    def _park_entries(self, ref: bytes, entries: Index) -> str:
        """As a commit with no parent, which is the same each time."""
        spare = self._repository.scratch + b"/parked-index"
        remove_tree(spare)
        identity = {"NAME": b"snapcache", "EMAIL": b"snapcache@localhost", "DATE": b"@1 +0000"}
        git = self._repository.host.using(
            INDEX_FILE=spare,
            **{f"{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()},
        )
        set_entries(git, entries, {})
        tree = git("write-tree").strip()
        commit = git("commit-tree", "--no-gpg-sign", "-m", self._refs.message, tree).strip()
        return os.fsdecode(self._refs.park(ref, commit))

    def _report_refs(self) -> None:
        _, fork, host = self._sides
        for ref, parked in self._parked.items():
            if ref.startswith(_FETCHED):
                continue
            if ref.startswith(BRANCHES) and self._agreed.refs.get(ref) != fork.refs[ref]:
                cause = (
                    "is checked out or locked"
                    if host.refs.get(ref) == self._sides.base.refs.get(ref)
                    else "has moved since the fork began"
                )
                self.conflicts.append(
                    f"{self._describe(ref)} {cause}, so the fork's commits are on "
                    f"{os.fsdecode(parked)}; run `{self._merge_onto(ref, parked)}`"
                )
            else:
                self.notes.append(
                    f"{self._describe(ref)} stays, as both sides changed it; "
                    f"the fork's is {os.fsdecode(parked)}"
                )

    def _merge_onto(self, branch: bytes, parked: bytes) -> str:
        repository = self._repository
        tops = {b".": os.path.dirname(repository.common), **dict(worktrees_of(repository.common))}
        for name, top in (tops | repository.tops).items():
            is_on_it = self._git(name).answer("symbolic-ref", "-q", "HEAD") == branch
            if is_on_it and os.path.lexists(top + b"/.git"):
                return _command(self._shown(top), b"merge", parked)
        name, short = next(iter(repository.tops)), branch.removeprefix(BRANCHES)
        if branch not in self._sides.host.refs:
            return self._merge_command(name, parked)
        switch = _command(self._shown(repository.tops[name]), b"switch", short)
        return f"{switch} && {self._merge_command(name, parked)}"

    def _merge_command(self, name: bytes, ref: bytes) -> str:
        return _command(self._shown(self._repository.tops[name]), b"merge", ref)

    def _bring_config(self) -> None:
        base, fork, host = self._sides
        taken, contested = three_way(base.config, fork.config, host.config)
        for file, key in taken:
            words = ("config", "--file", self._repository.common + b"/" + file)
            values = fork.config.get((file, key), ())
            if values:
                self._repository.git(*words, "--replace-all", "--", key, values[0])
            else:
                self._repository.git(*words, "--unset-all", "--", key)
            for value in values[1:]:
                self._repository.git(*words, "--add", "--", key, value)
        if contested:
            keys = some_paths(key for _, key in contested)
            self.notes.append(f"both sides changed git's setting {keys}; yours is kept")

    def _point_folders(self) -> None:
        """Where the fork has added or moved a worktree or a submodule, its git folder must know."""
        repository = self._repository
        for name, top in repository.new_tops.items():
            with open(self._own(name) + b"/gitdir", "wb") as file:
                file.write(top + b"/.git\n")
        for path, source in repository.written.items():
            own = os.path.dirname(repository.common + b"/" + path)
            if source and os.path.basename(path) == b"config" and os.path.exists(own + b"/HEAD"):
                place = repository.view.copies.in_fork(own) if repository.view.copies else own
                top = work_tree_of(repository.git, os.path.dirname(source), place)[1]
                if top and (
                    path != b"config" or repository.on_host(top) != repository.tops.get(b".")
                ):
                    set_work_tree(repository.git, own, repository.on_host(top))

    def _checkouts(self, name: bytes) -> tuple[Checkout, Checkout, Checkout]:
        base, fork, host = (side.checkouts.get(name, UNKNOWN_CHECKOUT) for side in self._sides)
        return base, fork, host

    def _own(self, name: bytes) -> bytes:
        return os.path.normpath(self._repository.common + b"/" + name)

    def _git(self, name: bytes) -> Git:
        return self._repository.git.using(DIR=self._own(name))

    def _shown(self, top: bytes) -> bytes:
        """Empty for the workspace's own checkout."""
        workspace = self._repository.view.task.workspace
        is_own = is_within(workspace, top) and top in self._repository.tops.values()
        return b"" if is_own else top

    def _place(self, name: bytes) -> str:
        top = self._shown(self._repository.tops[name])
        return f" in {os.fsdecode(top)}" if top else ""

    def _describe(self, ref: bytes) -> str:
        short = f"branch {os.fsdecode(ref.removeprefix(BRANCHES))}"
        place = self._place(next(iter(self._repository.tops)))
        return (short if ref.startswith(BRANCHES) else os.fsdecode(ref)) + place


def _command(top: bytes, *words: bytes) -> str:
    return shlex.join(map(os.fsdecode, (b"git", *((b"-C", top) if top else ()), *words)))
