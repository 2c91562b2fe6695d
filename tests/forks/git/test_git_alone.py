"""While the host does nothing, a git command that is written back equals the plain command."""

import pytest

from support.repositories import LAYOUTS, STATE, assert_sound, prepare
from support.world import World, tree_of

COMMIT = "echo x >>a; git commit -qam x"
TWO_WAYS = """git switch -qc side; echo 1 >b; git commit -qam 1
    git switch -q main; echo 2 >b; git commit -qam 2"""
MIXED = f"""{COMMIT}; git tag -am v v1; echo s >>b; git stash -q; git switch -qc topic
    echo n >n; git add n; echo more >>n; git config my.key value"""
# What the host does first, and the command.
CASES = {
    "amend": ("", f"{COMMIT}; git commit -q --amend -m y"),
    "reset": (COMMIT, "git reset -q --hard HEAD~"),
    "detach": ("", f"git switch -q --detach; {COMMIT}"),
    "commit and leave": ("", f"{COMMIT}; git switch -qc other HEAD~"),
    "rename": ("", "git branch -m main other"),
    "rename into itself": ("", "git branch -m main main/old"),
    "delete packed": (
        "git branch old; git tag v; git pack-refs --all",
        "git branch -qD old; git tag -d v",
    ),
    "pop": ("echo 1 >b; git stash -q; echo 2 >a; git stash -q", "git stash pop -q 'stash@{1}'"),
    "stash untracked": ("echo u >u", "git stash -qu"),
    "gc": (COMMIT, f"{COMMIT}; git gc -q --prune=now"),
    "flags": ("", "echo n >n; git add -N n; git update-index --skip-worktree b"),
    "split index": ("git update-index --split-index", f"{COMMIT}; git update-index --split-index"),
    "begin a merge": (TWO_WAYS, "git merge -q side || true"),
    "end a merge": (f"{TWO_WAYS}; git merge -q side || true", "echo 3 >b; git commit -qam 3"),
    "begin a cherry-pick": (TWO_WAYS, "git cherry-pick side || true"),
    "begin a rebase": (TWO_WAYS, "git rebase -q side || true"),
    "end a rebase": (
        f"{TWO_WAYS}; git rebase side || true",
        "echo 3 >b; git add b; git rebase --continue",
    ),
    "bisect": (f"{COMMIT}; {COMMIT}; {COMMIT}", "git bisect start HEAD HEAD~3"),
    "orphan": ("", "git checkout -q --orphan new"),
    "notes": ("", "git notes add -m note"),
    "remote": ("", "git remote add far $FAR; git fetch -q far; git remote set-head far main"),
    "hook": ("", 'cd "$(git rev-parse --git-common-dir)"; echo true >hooks/x; rm info/exclude'),
    "add a worktree": (
        "echo /trees >.gitignore",
        f"git worktree add -q trees/t; cd trees/t; {COMMIT}",
    ),
    "use a worktree": (
        "echo /trees >.gitignore; git worktree add -q trees/t",
        f"cd trees/t; {COMMIT}",
    ),
    "remove a worktree": ("git worktree add -q t", "git worktree remove t; git branch -qD t"),
    "nested repository": ("git clone -q . in; echo in >.gitignore", f"cd in; {COMMIT}"),
    "move a repository": ("git clone -q . in", "mv in out"),
}
ADD = "git submodule add -q $FAR sub; git commit -qm sub"
SUBMODULE_CASES = {
    "commit": (ADD, f"(cd sub; {COMMIT}); git commit -qam bump"),
    "add": ("", "git submodule add -q $FAR sub"),
    "move": (ADD, "git mv sub moved"),
    "deinit": (ADD, "git submodule deinit -q sub"),
}
EVERYTHING = f"""show() {{ {STATE}; git status | tail -n +2; git worktree list --porcelain
        git rev-parse --show-toplevel; git config --local --list | sort
        ls "$(git rev-parse --git-path hooks)" "$(git rev-parse --git-path info)" | grep -v ^refs
        git log --reflog --all --format=%H | sort; }}
    for link in $(find . -name .git | sort); do (cd "$(dirname $link)"; show); done"""


def compare(world, layout, backend, before, command):
    plain = World()
    try:
        states = []
        for side in (world, plain):
            prepare(side, layout, backend)
            # A submodule's address is in a commit, so both sides have the same.
            side.env["FAR"] = str(world.root / "far")
            side.sh('set -e; test -d "$FAR" || git clone -q . "$FAR"; ' + before)
            if side is plain:
                side.sh("set -e; " + command)
            else:
                assert b"snapcache:" not in side.once(command, check=True).stderr
            told = side.sh(EVERYTHING).replace(side.env["FAR"], "FAR")
            states.append(told.replace(str(side.root), "ROOT"))
        assert tree_of(world.work) == tree_of(plain.work)
        assert states[0] == states[1]
        assert_sound(world)
    finally:
        plain.close()


@pytest.mark.parametrize("layout", ["plain", "linked"])
def test_a_session(world, layout, backend):
    compare(world, layout, backend, "", MIXED)


@pytest.mark.slow
@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"plain", "linked", "submodule"}))
def test_a_session_in_other_layouts(world, layout, backend):
    compare(world, layout, backend, "", MIXED)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_command(world, backend, case):
    compare(world, "plain", backend, *CASES[case])


@pytest.mark.slow
@pytest.mark.parametrize("case", ["amend", "pop", "gc", "end a rebase", "bisect", "hook"])
def test_a_command_in_a_linked_worktree(world, backend, case):
    compare(world, "linked", backend, *CASES[case])


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["plain", "linked"])
@pytest.mark.parametrize("case", SUBMODULE_CASES)
def test_a_submodule(world, layout, backend, case):
    compare(world, layout, backend, *SUBMODULE_CASES[case])
