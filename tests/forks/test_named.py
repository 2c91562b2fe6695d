"""Named forks, and `snapcache forks`."""

import shutil
import subprocess

import pytest

from snapcache.forks.named.fork import NamedFork
from snapcache.places import Places
from support.world import tree_of

BACKENDS = pytest.mark.parametrize("backend", ["overlay", "copy"])
EDIT = "echo b > src/a; rm lock; mkdir -p new/empty; echo 9 > node_modules/dep/index; touch same"
EDITS = b"D lock\nA new/empty\nM node_modules/dep/index\nM src/a\n"


def enter(project, script, name="a"):
    return project.fork(script, "--name", name, setup=())


@pytest.fixture
def edited(project, backend):
    project.write({"same": ""})
    project.fork(EDIT, "--name", "a", "--backend", backend, check=True)
    return project


@BACKENDS
def test_lasts_even_without_the_cache(edited):
    shutil.rmtree(edited.cache / "cache")
    edited.snapcache("gc", check=True)
    assert enter(edited, "cat src/a node_modules/dep/index; ls lock").text == "b\n9\n"
    assert edited.read("src/a") == "a\n"
    assert edited.snapcache("forks", "diff", "a").stdout == EDITS


def test_sees_live_sources_and_keeps_its_install(project):
    project.fork("true", "--name", "a")
    project.write({"src/a": "live\n", "lock": "2\n"})
    result = project.fork("cat src/a node_modules/dep/index", "--name", "a")
    assert result.text == "live\n1\n"
    assert b"lock changed" in result.stderr


@BACKENDS
def test_apply(edited):
    edited.snapcache("forks", "apply", "a", check=True)
    assert sorted(tree_of(edited.work)) == ["new", "new/empty", "same", "src", "src/a"]
    assert edited.snapcache("forks", "diff", "a").stdout == b"M node_modules/dep/index\n"
    enter(edited, "echo c >> src/a")
    edited.snapcache("forks", "apply", "a", check=True)
    assert edited.read("src/a") == "b\nc\n"


@BACKENDS
def test_apply_never_overwrites_a_newer_edit(edited):
    edited.write({"src/a": "mine\n", "lock": "mine\n"})
    enter(edited, "true")
    assert edited.snapcache("forks", "apply", "a").returncode == 125
    assert edited.sh("cat lock src/a src/a.snapcache-conflict") == "mine\nmine\nb\n"


def test_an_applied_copy_still_conflicts_with_what_it_never_saw(project):
    project.fork("touch new", "--name", "a", "--backend", "copy")
    project.write({"src/a": "mine\n"})
    project.snapcache("forks", "apply", "a", check=True)
    enter(project, "echo fork >> src/a")
    assert project.snapcache("forks", "apply", "a").returncode == 125
    assert project.read("src/a") == "mine\n"


def test_an_edit_that_the_fork_has_built_on_is_no_conflict(project):
    project.fork("echo first > src/b", "--name", "a")
    project.write({"src/a": "mine\n"})
    enter(project, "echo fork >> src/a")
    project.snapcache("forks", "apply", "a", check=True)
    assert project.sh("cat src/*") == "mine\nfork\nfirst\n"


@BACKENDS
def test_commit_makes_a_snapshot_to_fork_from(edited):
    show = "find . | sort; cat src/a node_modules/dep/index"
    expected = enter(edited, show).text
    edited.snapcache("forks", "commit", "a", "base", check=True)
    edited.snapcache("forks", "rm", "a", check=True)
    edited.snapcache("gc", check=True)
    edited.write({"later": ""})
    assert edited.fork(show, "--from", "base", setup=()).text == expected


@BACKENDS
def test_a_clone_has_the_same_changes_and_then_its_own(edited):
    enter(edited, "rm -r src; mkdir src; echo b > src/b")
    with NamedFork(Places({b"SNAPCACHE_DIR": bytes(edited.cache)}), "a") as fork:
        fork.clone("b")
    assert edited.json("forks diff", "b") == edited.json("forks diff", "a")
    assert enter(edited, "ls src; rm src/b", "b").text == "b\n"
    assert enter(edited, "ls src").text == "b\n"


def test_list_and_rm(project):
    assert project.json("forks list") == []
    project.fork("touch f", "--name", "feature")
    (listed,) = project.json("forks list")
    assert (listed["name"], listed["workspace"]) == ("feature", str(project.work))
    assert b"feature" in project.snapcache("forks", "list").stdout
    assert b"did you mean `feature`" in project.snapcache("forks", "rm", "featur").stderr
    project.snapcache("forks", "rm", "feature", check=True)
    assert project.json("forks list") == []
    assert enter(project, "ls", "feature").text == "lock\nsrc\n"


def test_a_failed_setup_makes_no_fork(project):
    project.fork("true", "--name", "a", setup=["false"])
    assert project.json("forks list") == []


def test_refuses_another_setup_or_workspace(project):
    project.fork("true", "--name", "a")
    (project.root / "other").mkdir()
    assert b"--setup would change" in project.snapcache("fork", "--name=a", "--setup=:").stderr
    assert b"belongs to" in project.snapcache("fork", "--name", "a", cwd="../other").stderr


def test_takes_one_command_at_a_time_and_survives_kill_9(project):
    words = ["fork", "--name", "a", "--", "sh", "-c", "echo kept > f; echo ready; read _"]
    with project.start(project.program, *words, stdin=subprocess.PIPE) as fork:
        fork.stdout.readline()
        assert b"is in use" in project.snapcache("forks", "rm", "a").stderr
        fork.kill()
    assert enter(project, "cat f").text == "kept\n"


def test_a_damaged_fork_says_where_its_files_are_and_can_be_removed(project):
    enter(project, "touch f")
    (state,) = project.cache.glob("data/*/forks/a/state")
    state.write_bytes(b"\xc1")
    assert bytes(state.parent) in project.snapcache("forks", "diff", "a").stderr
    assert b"damaged" in project.snapcache("forks", "list").stdout
    project.snapcache("forks", "rm", "a", check=True)


@BACKENDS
def test_apply_spares_a_file_that_the_setups_own_has_covered(project, backend):
    project.fork("touch new", "--name", "a", "--backend", backend, setup=["cp lock .env"])
    project.write({".env": "mine\n"})
    project.snapcache("forks", "apply", "a", check=True)
    enter(project, "echo fork >> .env")
    assert project.snapcache("forks", "apply", "a").returncode == 125
    assert project.sh("cat .env .env.snapcache-conflict") == "mine\n1\nfork\n"


@BACKENDS
def test_a_file_of_the_setup_can_be_applied_again(project, backend):
    project.fork("true", "--name", "a", "--backend", backend, setup=["cp lock .env"])
    for word in ("b", "c"):
        enter(project, f"mkdir -p new; echo {word} | tee -a .env new/f")
        project.snapcache("forks", "apply", "a", check=True)
    assert project.sh("cat .env new/f") == "1\nb\nc\nb\nc\n"


@BACKENDS
@pytest.mark.parametrize(
    ("script", "then"), [("rm -r src", "true"), ("echo fork > src/a", "touch src/added")]
)
def test_apply_spares_old_files_in_a_folder_that_was_moved_in(project, backend, script, then):
    project.write({"other/a": "mine\n"})
    project.fork(script, "--name", "a", "--backend", backend, setup=())
    project.sh(f"mv src before; mv other src; {then}")
    assert project.snapcache("forks", "apply", "a").returncode == 125
    assert project.read("src/a") == "mine\n"


@BACKENDS
def test_new_files_beside_and_above_a_changed_one_are_no_conflict(project, backend):
    project.fork("mkdir new; echo 0 | tee new/f src/a", "--name", "a", "--backend", backend)
    for turn in "12":
        project.snapcache("forks", "apply", "a", check=True)
        enter(project, f"echo {turn} | tee new/f src/a")
        project.sh(f"touch mine{turn} src/mine{turn} new/mine{turn}")
    project.snapcache("forks", "apply", "a", check=True)
    assert project.sh("cat new/f src/a") == "2\n2\n"


@BACKENDS
def test_a_conflicted_apply_can_be_tried_again(project, backend):
    script = "mkdir -p d/e; echo fork | tee d/e/f src/a calm"
    project.fork(script, "--name", "a", "--backend", backend, setup=())
    project.write({"src/a": "mine\n", "d": "mine\n"})

    def copies():
        assert project.snapcache("forks", "apply", "a").returncode == 125
        return sorted(path.name for path in project.work.rglob("*.snapcache-conflict"))

    assert copies() == copies() == ["a.snapcache-conflict", "d.snapcache-conflict"]
    enter(project, "echo more | tee -a d/e/f calm")
    assert copies() == ["a.snapcache-conflict", "d.2.snapcache-conflict", "d.snapcache-conflict"]
    assert project.sh("cat d src/a calm") == "mine\nmine\nfork\nmore\n"


def test_a_copys_link_into_the_workspace_stays_in_each_fork_and_comes_back_as_it_was(project):
    target = project.work / "src/a"
    (project.work / "link").symlink_to(target)
    project.fork("echo a >> link; cp -P link src/twin", "--name", "a", "--backend", "copy")
    with NamedFork(Places({b"SNAPCACHE_DIR": bytes(project.cache)}), "a") as fork:
        fork.clone("b")
    assert enter(project, "echo b >> src/twin; cat link", "b").text == "a\na\nb\n"
    assert (enter(project, "cat link").text, project.read("link")) == ("a\na\n", "a\n")
    project.snapcache("forks", "commit", "b", check=True)
    project.snapcache("snapshot", "restore", "b", "../restored", check=True)
    project.snapcache("forks", "apply", "b", check=True)
    for link in ("work/link", "work/src/twin", "restored/link"):
        assert (project.root / link).readlink() == target
