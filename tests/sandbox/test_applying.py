"""`diff` against `git apply`, and `apply` against a folder that goes on changing."""

import random
import shutil
import subprocess

import pytest

import snapcache
from snapcache.sandbox.patches import file_patch
from snapcache.sandbox.providers.instance import Original
from support.world import need_overlay, tree_of

GIT = "git -c user.name=t -c user.email=t@example.test"
NAMES = ["plain", "two words", "tab\there", 'quo"te\\', "ünï", "new\nline", "-dash", "\udcff"]


def git_apply(folder, patch, *flags):
    done = subprocess.run(["git", "apply", *flags], cwd=folder, input=patch, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_git_applies_and_reverses_a_patch_of_every_kind(backend, world, open_box):
    world.write({name: f"{name!a}\r\nend" for name in NAMES})
    world.write({"binary": b"\0\1" * 500, "empty": "", "run": "x", "to-link": "x", "d/e": "x"})
    world.sh("ln -s run to-file; echo x > to-folder")
    shutil.copytree(world.work, other := world.root / "other", symlinks=True)
    before, fs = tree_of(other), (box := open_box(backend)).fs
    for name in NAMES:
        fs.write(name, "\nmore\n", append=True)
    for path in ("empty", "to-link", "to-file", "to-folder", "d"):
        fs.rm(path, recursive=True)
    new = {
        "binary": b"\0\2",
        "new": "",
        "to-file": "y",
        "to-folder/f": "y",
        "d": b"\0",
        ".git/x": "",
    }
    for path, content in new.items():
        fs.write(path, content)
    fs.chmod("run", 0o755)
    fs.symlink("run", "to-link")
    git_apply(other, patch := box.diff())
    with snapcache.open_sandbox(snapshot=box.snapshot(), backend="copy") as saved:
        assert tree_of(other) == tree_of(saved.root)
    assert not (other / ".git").exists()
    git_apply(other, box.diff([*NAMES, "binary", "run"]), "-R")
    assert tree_of(other)["binary"] == before["binary"]
    assert patch.count(b"GIT binary patch") == 2


def test_git_applies_the_hunks_of_random_texts(tmp_path):
    chance, patch, expected = random.Random(0), b"", {}
    for number in range(300):
        old = chance.choices([b"a\n", b"b\n", b"c\r\n", b"\n", b"d"], k=chance.randrange(40))
        new = list(old)
        for _ in range(chance.randrange(4)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(3)] = chance.choices([b"x\n", b"a\n", b"y"], k=at % 3)
        sides = [Original(False, 0o644, b"".join(lines)) for lines in (old, new)]
        (tmp_path / str(number)).write_bytes(sides[0].content)
        patch += file_patch(b"%d" % number, *sides)
        expected[str(number)] = sides[1].content
    git_apply(tmp_path, patch)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_native_says_that_it_has_no_copy_of_a_large_file(world, open_box):
    world.write({"large": bytes(17 << 20), "small": "a\n"})
    box = open_box("native")
    box.exec("echo | tee large small")
    with pytest.raises(snapcache.SnapcacheError, match=r"no copy of what large was.*diff\("):
        box.diff()
    assert b"\n-a\n" in box.diff(["small"])


def test_a_patch_does_not_read_through_a_folder_that_became_a_link(world, open_box):
    world.write({"src/a": "own\n"})
    box = open_box("copy")
    box.exec("rm -r src; mkdir other; echo other > other/a; ln -s other src")
    git_apply(world.work, box.diff())
    assert tree_of(world.work) == tree_of(box.root)


@pytest.fixture(params=["overlay", "busy overlay", "frozen overlay", "copy"])
def open_fork(request, open_box):
    def open_(**options):
        need_overlay()
        *how, backend = request.param.split()
        box = open_box(backend, frozen=how == ["frozen"], **options)
        if how == ["busy"]:
            box.spawn("cat")
        return box

    return open_


def test_commits_come_back_as_commits_again_and_again(world, open_fork):
    world.write({"a": "0\n"})
    world.sh(f"git init -q; git add a; {GIT} commit -qm 0")
    box = open_fork()
    world.sh("git branch of-the-host")
    for number in "12":
        box.exec(f"echo {number} > a; {GIT} commit -qam {number}")
        box.apply()
        assert world.sh("git status --short; git log -1 --format=%s; cat a") == f"{number}\n" * 2
    world.sh(f"git rev-parse of-the-host; {GIT} commit -q --allow-empty -m host")
    box.exec(f"echo 3 > a; {GIT} commit -qam 3")
    with pytest.raises(snapcache.ConflictError, match="git merge refs/snapcache/") as caught:
        box.apply()
    world.sh(GIT + " " + str(caught.value).split("`git ")[1].strip("`") + " -m merged; git fsck")
    assert world.read("a") == "3\n"


def test_what_was_applied_can_be_deleted_and_applied_again(world, open_fork):
    box = open_fork()
    box.exec("mkdir -p new/deep; touch new/deep/a new/deep/b")
    box.apply()
    box.exec("rm new/deep/a")
    assert [(change.kind, change.path) for change in box.changes()] == [("deleted", "new/deep/a")]
    box.apply()
    assert world.sh("ls new/deep") == "b\n"


def test_edits_and_deletions_of_the_host_are_never_lost(world, open_fork):
    world.write(dict.fromkeys(("both", "deleted-there", "deleted-here", "rolled-back"), "old"))
    box = open_fork()
    mark = box.checkpoint()
    box.fs.write("rolled-back", "tried")
    box.restore(mark)
    box.exec("echo sandbox | tee both deleted-there; rm deleted-here")
    world.sh("echo host | tee both deleted-here rolled-back; rm deleted-there")
    with pytest.raises(snapcache.ConflictError) as caught:
        box.apply()
    assert caught.value.paths == ["both", "deleted-here", "deleted-there"]
    assert world.sh("cat both deleted-here rolled-back*") == "host\n" * 3
    assert world.sh("cat both.* deleted-there.*") == "sandbox\n" * 2


def test_changes_within_an_install_stay_behind(world, open_fork):
    box = open_fork(setup="mkdir node_modules; touch node_modules/dep")
    box.exec("touch node_modules/more source")
    with pytest.warns(UserWarning, match="node_modules were not applied"):
        box.apply()
    assert world.sh("ls") == "source\n"


def test_a_sandbox_of_trees_leaves_the_folders_repository_alone(world, open_box):
    world.sh("git init -q")
    box, head = open_box("memory"), world.read(".git/HEAD")
    box.fs.write(".git/HEAD", "ref: refs/heads/other\n")
    box.fs.write("clone/.git/HEAD", "new")
    with pytest.warns(UserWarning, match="not what git did in .git"):
        box.apply()
    assert (world.read(".git/HEAD"), world.read("clone/.git/HEAD")) == (head, "new")


def test_a_second_frozen_sandbox_unpacks_only_the_edit(world, open_box):
    need_overlay()
    world.write({"large": random.Random(0).randbytes(100_000), "edited": "1", "gone/file": ""})
    first = open_box("overlay", frozen=True)
    world.sh("echo 2 > edited; rm -r gone")
    second = open_box("overlay", frozen=True, name="second")
    assert len(list(world.cache.rglob("large"))) == 1
    first.close()
    second.close()
    world.sh("echo 3 > edited")
    world.snapcache("gc", "--max-size", "1", check=True)
    with snapcache.attach_sandbox("second") as box:
        assert (box.exec("cat edited; ls").stdout, box.changes()) == (b"2\nedited\nlarge\n", [])
        assert not box.traits.sees_folder


@pytest.mark.parametrize("is_reattached", [False, True])
def test_a_restore_never_passes_for_having_seen_the_users_edit(world, open_box, is_reattached):
    need_overlay()
    world.write({"edited": "old"})
    box = open_box("overlay", name="agent")
    first = box.checkpoint()
    box.exec("echo sandbox | tee edited new")
    second = box.checkpoint()
    box.restore(first)
    world.sh("echo user | tee edited new")
    assert box.diff() == b""
    box.apply()
    if is_reattached:
        box.close()
        box = snapcache.attach_sandbox("agent")
    with box, pytest.raises(snapcache.ConflictError):
        box.restore(second)
        box.apply()
    assert world.sh("cat edited new") == "user\n" * 2


def test_an_edit_before_a_remount_is_still_a_conflict(world, open_box):
    need_overlay()
    world.write({"file": "old"})
    box = open_box("overlay")
    world.write({"file": "user"})
    box.apply()
    box.fs.write("file", "old, and more")
    with pytest.raises(snapcache.ConflictError):
        box.apply()
    assert world.read("file") == "user"


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("backend", ["overlay", "copy", "memory"])
def test_after_a_conflict_all_counts_as_applied(world, open_box, backend, frozen):
    need_overlay()
    world.write({"both": "old", "reverted": "old", "again": "old"})
    box = open_box(backend, frozen=frozen)
    for name in ("both", "reverted", "again", "removed"):
        box.fs.write(name, "sandbox")
    world.write({"both": "user"})
    with pytest.raises(snapcache.ConflictError):
        box.apply()
    world.sh("printf merged > both; printf old > reverted; rm removed both.*")
    assert box.changes() == []
    box.fs.write("again", "second")
    box.apply()
    assert world.sh("ls; cat again both reverted") == "again\nboth\nreverted\nsecondmergedold"


def test_what_the_user_adds_to_an_applied_folder_is_no_deletion(world, open_fork):
    box = open_fork()
    box.fs.write("new/own", "")
    box.apply()
    world.write({"new/users": ""})
    assert box.changes() == []
    box.apply()
    assert world.sh("ls new") == "own\nusers\n"


def test_a_folder_may_become_a_file_and_a_folder_again(world, open_fork):
    world.write({"src/a": "old"})
    box = open_fork()
    for script in ("rm -r src; echo > src", "rm src; mkdir src; printf new > src/a"):
        box.exec(script)
        box.apply()
    assert world.sh("ls src; cat src/a") == "a\nnew"


def test_a_setup_that_runs_each_time_is_no_edit_of_the_users(world, open_box):
    world.write({"lock": "1\n"})
    setup = "mkdir node_modules; touch node_modules/dep; echo 2 | tee -a lock made"
    box = open_box("native", frozen=True, setup=setup)
    box.exec("echo 3 | tee -a lock made node_modules/dep")
    with pytest.warns(UserWarning, match="node_modules were not applied"):
        box.apply()
    assert world.sh("ls; cat lock made").split() == ["lock", "made", *"12323"]
