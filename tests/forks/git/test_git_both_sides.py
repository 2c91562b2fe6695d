"""The host and a fork both use git."""

import re
import shutil
import subprocess

import pytest

from support.repositories import STATE, advised_merges, assert_sound, prepare
from support.world import tree_of

IN_FORK = "echo fork >>a; mkdir -p new; echo n >new/n; git add new; git commit -qam fork"
ON_HOST = "echo host >>b; echo c >c; git add c; git commit -qam host"
GIT = shutil.which("git")
OVERLAY = pytest.mark.parametrize("backend", ["overlay"])
COPY = pytest.mark.parametrize("backend", ["copy"])
slow = pytest.mark.slow


def subjects(world, revision="HEAD"):
    return world.sh(f"git log --format=%s {revision}").split()


def merge_as_advised(world, result):
    assert result.returncode == 125
    (merge,) = advised_merges(result)
    world.sh(merge)


@pytest.mark.parametrize(
    "layout", ["plain", "linked", *(pytest.param(one, marks=slow) for one in ("submodule", "bare"))]
)
def test_both_commit(world, layout, backend):
    prepare(world, layout, backend)
    before = world.sh(STATE)
    world.inside(IN_FORK)
    assert world.sh(STATE) == before
    world.sh(ON_HOST)
    assert world.inside("echo draft >draft; git log --format=%s").split() == ["fork", "first"]
    result = world.apply()
    assert subjects(world) == ["host", "first"]
    assert subjects(world, "refs/snapcache/n/main") == ["fork", "first"]
    assert world.sh("git status -s") == "?? draft\n"
    merge_as_advised(world, result)
    world.apply(check=True)
    assert world.sh("git status -s; tail -qn1 a b new/n") == "?? draft\nfork\nhost\nn\n"
    assert world.snapcache("forks", "diff", "n").stdout == b""
    assert_sound(world)


def test_a_submodule_has_its_own_refs(world, backend):
    prepare(world, "submodule", backend)
    world.sh("mkdir outer; git clone -q --recurse-submodules . outer", cwd="..")
    world.work = world.root / "outer"
    world.sh("git -C work switch -q main")
    world.inside(f"cd work; {IN_FORK}")
    world.sh(f"cd work; {ON_HOST}")
    merge_as_advised(world, world.apply())
    assert sorted(world.sh("git -C work log --no-merges --format=%s").split()) == [
        "first",
        "fork",
        "host",
    ]


def test_diff_and_apply_speak_of_commits(repo):
    repo.inside(f"{IN_FORK}; git tag v1; echo s >b; git stash -qm kept; git switch -qc topic")
    commit = repo.inside("echo t >t; git add t; git rev-parse HEAD").strip()
    assert repo.snapcache("forks", "diff", "n").stdout.decode().splitlines() == [
        *("M a", "A new/n", "A t"),
        *("M branch main: 1 commit", f"    {commit[:7]} fork"),
        *("A branch topic: 1 commit", f"    {commit[:7]} fork"),
        *("A tag v1", "M HEAD: main -> topic", "A staged t", "A stash On main: kept"),
    ]
    assert repo.json("forks diff", "n")[3] == {
        "change": "modified",
        "path": ".git",
        "kind": "branch",
        "name": "main",
        "old": repo.sh("git rev-parse HEAD").strip(),
        "new": commit,
        "commits": [{"id": commit, "subject": "fork"}],
    }
    assert b"3 paths changed; branch main: 1 commit" in repo.apply(check=True).stderr


def test_stashes_of_both_sides_survive(repo):
    repo.sh("echo 0 >b; git stash -qm popped")
    repo.inside("git stash pop -q; git commit -qam popped; echo 1 >a; git stash -qm fork")
    repo.sh("echo 2 >c; git stash -qum host")
    repo.apply(check=True)
    assert repo.sh("git stash list --format=%gs; cat b") == "On main: fork\nOn main: host\n0\n"


@slow
def test_applying_twice(repo):
    for number in range(3):
        repo.inside(f"echo {number} >>a; git commit -qam {number}")
        repo.apply(check=True)
    assert subjects(repo) == ["2", "1", "0", "first"]
    assert repo.sh("git status -s; git diff-index HEAD; git for-each-ref refs/snapcache") == ""


@slow
def test_a_conflict_in_a_file_does_not_part_the_branches(repo):
    repo.inside(IN_FORK)
    repo.write({"a": "mine\n"})
    assert repo.apply().returncode == 125
    repo.inside("git commit -q --allow-empty -m more")
    repo.apply()
    assert subjects(repo) == ["more", "fork", "first"]
    assert repo.read("a") == "mine\n"


@slow
def test_the_host_has_switched(repo):
    repo.inside(IN_FORK)
    repo.sh("git switch -qc other")
    result = repo.apply()
    assert (subjects(repo), subjects(repo, "main")) == (["first"], ["fork", "first"])
    assert repo.sh("git status -s") == ""
    merge_as_advised(repo, result)
    repo.apply(check=True)


@slow
@pytest.mark.parametrize("leave", ["git switch -qc topic", "git switch -q --detach"])
def test_the_fork_has_switched(repo, leave):
    repo.inside(f"{leave}; {IN_FORK}")
    repo.sh(ON_HOST)
    merge_as_advised(repo, repo.apply())
    assert {"fork", "host"} <= set(subjects(repo, "main"))


@slow
def test_a_branch_that_another_worktree_has_stays(repo):
    repo.sh("git branch side")
    repo.inside(f"git switch -q side; {IN_FORK}; git switch -q main")
    repo.sh("git worktree add -q ../other side")
    result = repo.apply()
    assert repo.sh("git -C ../other status -s") == ""
    merge_as_advised(repo, result)
    assert subjects(repo, "side") == ["fork", "first"]


@slow
def test_a_branch_that_is_not_checked_out(repo):
    repo.sh("git branch side; git branch gone")
    repo.inside(f"git switch -q side; {IN_FORK}; git switch -q main; git branch -qD gone")
    repo.sh(f"git switch -q side; {ON_HOST}; git branch -f gone; git switch -q main")
    result = repo.apply()
    assert b"branch gone stays" in result.stderr
    merge_as_advised(repo, result)
    assert {"fork", "host"} <= set(subjects(repo, "side"))


@slow
def test_both_stage(repo):
    repo.inside("echo 1 >a; echo 1 >n; git add a n; echo 2 >a; echo i >i; git add -N i")
    repo.sh("echo 3 >b; git add b")
    repo.sh("git update-index --cacheinfo 100644,$(echo 4 | git hash-object -w --stdin),a")
    assert b"refs/snapcache/n/index" in repo.apply(check=True).stderr
    shown = repo.sh("git show :a :b :n refs/snapcache/n/index:a; cat a; git status -s i")
    assert shown.split() == ["4", "3", "1", "1", "2", "??", "i"]


@slow
def test_both_change_tags_settings_and_hooks(repo):
    change = "git tag -am {0} v; git config a.both {0}; git config a.{0} 1; echo {0} >.git/hooks/h"
    repo.inside(change.format("fork"))
    repo.sh(change.format("host"))
    said = repo.apply(check=True).stderr
    assert all(word in said for word in (b"n/tags/v", b"a.both", b"n/git-files"))
    assert repo.sh("git config --get-regexp '^a'") == "a.both host\na.host 1\na.fork 1\n"
    assert repo.sh("cat .git/hooks/h; git show snapcache/n/git-files:hooks/h") == "host\nfork\n"
    assert_sound(repo)


@slow
def test_an_unfinished_rebase_keeps_its_autostash(repo):
    repo.inside("echo dirty >b; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD")
    repo.sh("git commit -q --allow-empty -m host")
    assert b"unfinished" in repo.apply().stderr
    assert repo.sh("git show stash:b; git branch --show-current") == "dirty\nmain\n"


@OVERLAY
def test_a_stash_in_the_fork_does_not_undo_the_hosts_commit(repo):
    repo.inside("true")
    repo.sh(ON_HOST)
    repo.inside("git stash -qu")
    repo.apply(check=True)
    assert repo.sh("git status -s") == ""


@slow
def test_parked_commits_are_never_overwritten(repo):
    for number in range(2):
        repo.inside(f"git commit -q --allow-empty -m fork{number}", "a:b..c")
        repo.sh(f"git commit -q --allow-empty -m host{number}")
        assert repo.apply("a:b..c").returncode == 125
        repo.snapcache("forks", "rm", "a:b..c", check=True)
    assert {"fork0", "fork1"} <= set(subjects(repo, "--all"))


def test_the_hosts_gc_takes_nothing_that_the_fork_needs(repo):
    repo.sh("echo doomed >d; git add d; git commit -qm doomed")
    repo.inside(IN_FORK)
    repo.sh(
        "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    assert repo.inside("git show HEAD:d") == "doomed\n"
    assert repo.apply().returncode == 125
    assert repo.sh("git show refs/snapcache/n/main:d") == "doomed\n"
    assert_sound(repo)


@slow
def test_a_locked_index_stops_it_before_any_ref_moves(repo):
    repo.inside(IN_FORK)
    repo.sh("touch .git/index.lock")
    result = repo.apply()
    assert (result.returncode, b"index.lock" in result.stderr) == (125, True)
    assert subjects(repo) == ["first"]
    assert b"run `snapcache forks apply n`" in result.stderr
    repo.sh("rm .git/index.lock")
    repo.apply(check=True)
    assert subjects(repo) == ["fork", "first"]


@slow
@pytest.mark.parametrize("layout", ["plain", "linked"])
@pytest.mark.parametrize("has_home", [True, False])
def test_a_failed_write_back_keeps_commits_and_stashes(world, layout, backend, has_home):
    prepare(world, layout, backend)
    if not has_home:
        # A command can't work in a data folder that is within its workspace.
        world.env["XDG_DATA_HOME"] = str(world.work / "data")
        world.env["XDG_CACHE_HOME"] = world.env.pop("SNAPCACHE_DIR")
        world.sh('echo data >>"$(git rev-parse --git-path info/exclude)"')
    refuse = world.root / "bin/git"
    world.write({refuse: f'#!/bin/sh\ncase "$*" in *update-ref*) exit 1; esac\nexec {GIT} "$@"'})
    refuse.chmod(0o755)
    world.write({"b": "mine\n"})
    path = f"{refuse.parent}:{world.env['PATH']}"
    result = world.once(f"git stash -q; {IN_FORK}", env={"PATH": path})
    assert (result.returncode, world.read("b")) == (125, "mine\n")
    world.sh(re.findall(r"run `(.*)`", result.stderr.decode())[0])
    assert world.sh("git status -s; git show stash:b") == "mine\n"
    assert subjects(world) == ["fork", "first"]
    assert_sound(world)


@slow
@OVERLAY
def test_killed_at_each_git_command(repo):
    work = f"{IN_FORK}; echo s >b; git stash -q; git switch -qc topic; git config a.b c"
    killer = repo.root / "bin/git"
    killer.parent.mkdir()
    # Only the commands that write count.
    killer.write_text(f"""#!/bin/sh
        case "$*" in *update-*|*"symbolic-ref -m"*|*--replace-all*)
            echo >>{repo.root}/calls
            [ $(wc -l <{repo.root}/calls) = $LAST ] && {{ {GIT} "$@"; kill -9 $PPID; exit; }}
        esac
        exec {GIT} "$@"
    """)
    killer.chmod(0o755)
    repo.sh(f"cp -a . ../start; cp -a . ../plain; cd ../plain; {work}")
    expected = repo.sh(STATE, cwd="../plain")
    for last in range(1, 20):
        repo.sh("rm -rf work calls; cp -a start work", cwd="..")
        repo.inside(work, f"n{last}")
        path = f"{killer.parent}:{repo.env['PATH']}"
        status = repo.apply(f"n{last}", env={"PATH": path, "LAST": str(last)}).returncode
        repo.apply(f"n{last}", check=True)
        assert repo.sh(STATE) == expected
        assert_sound(repo)
        if status == 0:
            break
    assert 4 < last < 19


def test_a_commit_while_an_unnamed_fork_runs(repo):
    words = ("--write-back", "--backend", repo.backend, "--", "sh", "-c")
    script = f"git status -s; echo ready; read go; {IN_FORK}"
    with repo.start(repo.program, "fork", *words, script, stdin=subprocess.PIPE) as fork:
        assert fork.stdout.readline() == b"ready\n"
        repo.sh(ON_HOST)
        stderr = fork.communicate(b"\n")[1]
    merge_as_advised(repo, subprocess.CompletedProcess((), fork.returncode, b"", stderr))
    assert repo.sh("git status -s; tail -qn1 a b c") == "fork\nhost\nc\n"


@pytest.mark.parametrize("loose_refs", [0, 100])
def test_a_throwaway_fork_leaves_the_host_alone(world, backend, loose_refs):
    prepare(world, "linked", backend)
    world.sh(f"seq -f 'create refs/tags/%g HEAD' {loose_refs} | git update-ref --stdin")
    before = tree_of(world.root / "top", skip=())
    script = f'GIT_DIR="$OWN"; export GIT_DIR; {IN_FORK}; git tag | wc -l; git log --format=%s'
    own = {"OWN": str(world.root / "top/.git/worktrees/work")}
    shown = world.fork(script, env=own, check=True).stdout.decode().split()
    assert shown == [str(loose_refs), "fork", "first"]
    assert tree_of(world.root / "top", skip=()) == before


@OVERLAY
def test_a_workspace_within_a_repository(repo):
    repo.write({"package/snapcache.toml": ""})
    repo.once("git add .; git commit -qm fork", cwd="package", check=True)
    assert (subjects(repo), repo.sh("git status -s")) == (["fork", "first"], "")


@slow
@OVERLAY
def test_a_repository_that_was_not_pinned(repo):
    repo.sh("git clone -q . in")
    repo.inside(f"cd in; {IN_FORK}")
    repo.sh(f"cd in; {ON_HOST}")
    merge_as_advised(repo, repo.apply())
    assert (
        repo.sh("cd in; git status -s; tail -qn1 a b; find . -name '*conflict'") == "fork\nhost\n"
    )


@slow
def test_a_repository_that_the_fork_made(repo):
    repo.inside("git clone -q . in")
    repo.apply(check=True)
    repo.inside(f"cd in; {IN_FORK}")
    repo.apply(check=True)
    assert repo.sh("cd in; git status -s; git log --format=%s") == "fork\nfirst\n"


@slow
@pytest.mark.parametrize("is_used", [False, True])
def test_a_removed_repository_stays_if_the_host_has_used_it(repo, is_used):
    repo.inside("rm -rf .git")
    repo.sh(ON_HOST if is_used else "git status")
    assert repo.apply().returncode == (125 if is_used else 0)
    assert (repo.work / ".git").exists() == is_used
    if is_used:
        assert_sound(repo)


@COPY
def test_a_copy_shares_objects(repo):
    inodes = "find .git/objects -type f -printf '%i\\n' | sort"
    assert repo.inside(inodes) == repo.sh(inodes)


@slow
def test_a_clone_of_a_sandbox_has_its_own_refs(world, backend):
    prepare(world, "linked", backend)
    program = f"""if True:
        import snapcache
        with snapcache.open_sandbox(".", backend="{backend}") as box:
            box.exec(["git", "commit", "--allow-empty", "-m", "both"])
            with box.fork() as twin:
                twin.exec(["git", "commit", "--allow-empty", "-m", "twin"])
                for one in (box, twin):
                    print(one.exec(["git", "log", "--format=%s"]).stdout.decode())
    """
    assert world.call("python", "-c", program, check=True).stdout.decode().split() == [
        *("both", "first"),
        *("twin", "both", "first"),
    ]
    assert subjects(world) == ["first"]


@slow
def test_without_root(unprivileged_world, backend):
    world = prepare(unprivileged_world, "linked", backend)
    world.once(f"{IN_FORK}; echo s >b; git stash -q", check=True)
    world.inside("git stash pop -q; git commit -qam popped")
    world.apply(check=True)
    assert subjects(world) == ["popped", "fork", "first"]
    assert world.sh("git stash list; git status -s") == ""


@pytest.mark.parametrize("flags", ["", pytest.param("--object-format=sha256", marks=slow)])
def test_the_first_commit(repo, flags):
    repo.sh(f"rm -rf .git; git init -q -b main {flags}")
    repo.once("git add a; git commit -qm one; git add b", check=True)
    assert repo.sh("git log --format=%s; git status -s") == "one\nA  b\n"


@OVERLAY
def test_a_cached_command_sees_new_commits(repo):
    def head():
        result = repo.reported("fork", "--cache", "--", "git", "log", "--format=%s")
        return result.outcome, result.stdout.decode().split()

    assert [head(), head()] == [("miss", ["first"]), ("hit", ["first"])]
    repo.sh(ON_HOST)
    assert head() == ("miss", ["host", "first"])


@slow
@OVERLAY
def test_repositories_side_by_side(repo):
    repo.sh("git clone -q . in; rm -rf .git")
    repo.once(f"cd in; {IN_FORK}", check=True)
    assert repo.sh("cd in; git status -s; git log --format=%s") == "fork\nfirst\n"


@pytest.mark.parametrize("commit", ["git commit -qam x", "git add a; git commit -qm x"])
def test_in_a_hook(repo, commit):
    tidy = "git diff --cached --name-only >seen; git add seen"
    hook = f'snapcache fork -q --backend {repo.backend} --write-back -- sh -c "{tidy}"'
    repo.sh(f"echo '{hook}' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    assert repo.sh(f"echo x >>a; {commit}; git show HEAD:seen; git status -s") == "a\n"
