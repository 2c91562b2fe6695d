"""`snapcache snapshot`, and `fork --from`."""

import os
import time

import pytest

from snapcache_store.stat_cache import RACY_NS
from support.tools import need
from support.world import tree_of

ODD = "mkdir -p empty ro; ln -s nowhere link; echo x > ro/f; chmod 555 ro; touch -d @1000 lock"


@pytest.fixture
def saved(unprivileged_project):
    unprivileged_project.sh(ODD)
    unprivileged_project.write({os.fsdecode(b"\xff\n"): ""})
    unprivileged_project.snapcache("snapshot", "save", "base", check=True)
    return unprivileged_project


def test_restore_gives_the_same_folder(saved):
    saved.snapcache("snapshot", "restore", "base", "../deep/copy", check=True)
    assert tree_of(saved.root / "deep/copy") == tree_of(saved.work)
    assert (saved.root / "deep/copy/lock").stat().st_mtime == 1000


@pytest.mark.parametrize(
    "change",
    [
        "echo mine > lock",
        "touch extra",
        "rm -r src; ln -s ../outside src",
        "rm lock; mkdir -p lock/d",
        "chmod 755 ro; echo y > ro/f; chmod 500 ro",
    ],
)
def test_restore_refuses_other_content_unless_forced(saved, change):
    before = tree_of(saved.work)
    saved.sh(f"mkdir ../outside; {change}")
    changed = tree_of(saved.work)
    refused = saved.snapcache("snapshot", "restore", "base", ".")
    assert (refused.returncode, tree_of(saved.work)) == (125, changed)
    assert b"--force" in refused.stderr
    saved.snapcache("snapshot", "restore", "--force", "base", ".", check=True)
    assert (tree_of(saved.work), tree_of(saved.root / "outside")) == (before, {})


def test_restore_fills_in_what_is_missing(saved):
    saved.sh("rm -r src")
    assert saved.json("snapshot restore", "base", ".") == [{"change": "added", "path": "src/a"}]


@pytest.mark.parametrize("path", ["lock", "src"])
def test_restore_does_not_take_a_pipe_for_nothing(saved, path):
    saved.sh(f"rm -r {path}; mkfifo {path}")
    assert saved.snapcache("snapshot", "restore", "base", ".").returncode == 125


def test_diff_against_the_folder_and_another_snapshot(saved):
    assert saved.snapcache("snapshot", "diff", "base").stdout == b""
    saved.sh("echo 2 > lock; rm -r src; touch new ro/f")
    saved.snapcache("snapshot", "save", "next", check=True)
    for other in ([], ["next"], ["."]):
        edits = saved.snapcache("snapshot", "diff", "base", *other).stdout
        assert edits == b"M lock\nA new\nD src/a\n"


def test_list_and_rm(saved):
    (listed,) = saved.json("snapshot list")
    assert (listed["name"], listed["files"], listed["source"]) == ("base", 4, str(saved.work))
    saved.snapcache("snapshot", "rm", "base", check=True)
    assert saved.json("snapshot list") == []
    assert saved.snapcache("snapshot", "restore", "base", "../copy").returncode == 125
    assert not (saved.root / "copy").exists()


def test_saving_again_reads_only_what_changed(project):
    need("strace")
    time.sleep(RACY_NS / 1e9)
    project.snapcache("snapshot", "save", "base", check=True)
    project.write({"lock": "2\n"})
    calls = project.call("strace", "-e", "openat", project.program, "snapshot", "save", "base")
    assert b'work/lock"' in calls.stderr
    assert b'src/a"' not in calls.stderr


def test_a_cache_inside_the_folder_is_neither_saved_nor_removed(project):
    project.env["SNAPCACHE_DIR"] = str(project.work / "deep/cache")
    assert project.json("snapshot save", "base", "src")["files"] == 1
    assert project.json("snapshot save", "all")["files"] == 2
    project.write({"deep/extra": ""})
    project.snapcache("snapshot", "restore", "--force", "base", ".", check=True)
    assert len(project.json("snapshot list")) == 2
    assert project.sh("ls . deep").split() == [".:", "a", "deep", "deep:", "cache"]


def test_a_fork_from_a_snapshot_sees_nothing_live(saved):
    saved.write({"lock": "2\n", "later": ""})
    for outcome in ("miss", "hit"):
        result = saved.fork("cat node_modules/dep/index; ls later; rm lock", "--from", "base")
        assert (result.outcome, result.text) == (outcome, "1\n")
    saved.snapcache("snapshot", "save", "base", check=True)
    assert saved.fork("cat node_modules/dep/index", "--from", "base").text == "2\n"


def test_a_working_directory_that_the_snapshot_lacks_is_refused(saved):
    saved.write({"later/f": "", "snapcache.toml": ""})
    result = saved.snapcache("fork", "--from", "base", "--", "true", cwd="later")
    assert (result.returncode, b"has no later" in result.stderr) == (125, True)


@pytest.mark.parametrize(
    "words", ["save a/b", "save x missing", "save x lock", "diff nope", "restore base lock", "rm x"]
)
def test_bad_input_is_refused(saved, words):
    result = saved.snapcache("snapshot", *words.split())
    assert (result.returncode, result.stderr[:18]) == (125, b"snapcache: error: ")
