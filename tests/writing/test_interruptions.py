"""Disks that are really full, and what a user may do between a kill and the next command."""

import os
import re
import signal

import pytest

from snapcache.errors import SnapcacheError
from snapcache.writing.errors import ChangedMeanwhileError
from snapcache.writing.transaction import Transaction, settle_cut_write
from support.faults import places_of
from support.repositories import prepare
from support.world import tree_of

PHOTOS = "mkdir photos; for n in 1 2; do head -c 1M /dev/urandom > photos/$n; done"
MOVE = "mv photos pictures; head -c 2M /dev/zero > built"


@pytest.mark.parametrize(
    ("store", "backend"), [("../cache", "overlay"), ("../cache", "copy"), ("../small/s", "overlay")]
)
def test_a_full_disk_changes_nothing_and_the_advice_works(world, store, backend):
    script = f"""
        export SNAPCACHE_DIR=$(realpath -m {store}) TMPDIR={world.root}
        mkdir ../small; mount -t tmpfs -o size=4m x ../small; mkdir ../small/w; cd ../small/w
        {PHOTOS}; cat photos/* | md5sum; head -c 1800k /dev/zero > ../filler
        snapcache fork --write-back --backend {backend} -- sh -c '{MOVE}' 2> {world.root}/said
        echo $?; ls -A
        mount -o remount,size=20m ..
        $(grep -o 'snapcache forks apply [a-z0-9-]*' {world.root}/said); echo $?; ls -A
        cat pictures/* | md5sum; snapcache forks list --json
    """
    lines = world.call("unshare", "-Urm", "sh", "-c", script).stdout.decode().splitlines()
    assert lines == [lines[0], "125", "photos", "0", "built", "pictures", lines[0], "[]"]
    assert re.search("No space left.*no file was changed.*kept in fork", world.read("../said"))
    assert not list(world.root.glob("snapcache-unwritten-*"))


def test_deleting_works_on_a_disk_that_is_full(world):
    script = f"""
        mkdir ../small; mount -t tmpfs -o size=4m x ../small; mkdir ../small/w; cd ../small/w
        export SNAPCACHE_DIR=$PWD/../store; {PHOTOS}
        snapcache fork --name f -- rm -r photos; cat /dev/zero > ../filler
        snapcache forks apply f; ls -A
    """
    result = world.call("unshare", "-Urm", "sh", "-c", script)
    assert result.stdout == b"", result.stderr


def test_a_workspace_in_a_containers_image(world):
    """Its folders can't be renamed."""
    world.write({"../image/photos/deep/1": "1\n", "../image/node_modules/old/f": ""})
    script = """
        mkdir ../upper ../spare
        mount -t overlay -o userxattr,lowerdir=../image,upperdir=../upper,workdir=../spare x .
        cd "$PWD"
        snapcache fork --backend copy --setup 'mkdir node_modules; touch node_modules/new' \\
            --materialize --write-back -- mv photos pictures && find . -mindepth 1 | sort
    """
    found = world.call("unshare", "-Urm", "sh", "-c", script, check=True).stdout.decode()
    expected = "node_modules node_modules/new pictures pictures/deep pictures/deep/1"
    assert found.replace("./", "").split() == expected.split()


def test_materialize_into_a_volume(world):
    world.write({"../volume/old": "", "../volume/kept/x": ""})
    script = """
        mkdir node_modules; mount --bind ../volume node_modules
        snapcache fork --materialize --setup 'mkdir -p node_modules/kept; touch node_modules/new'
    """
    world.call("unshare", "-Urm", "sh", "-c", script, check=True)
    assert sorted(tree_of(world.root / "volume")) == ["kept", "new"]


def test_a_command_that_is_killed_leaves_no_fork_and_gc_clears_its_folder(world):
    words = ("fork", "--write-back", "--", "sh", "-c", "touch f; echo ready; sleep 60")
    with world.start(world.program, *words) as process:
        process.stdout.readline()
        world.snapcache("gc", check=True)
        assert len(list(world.cache.glob("data/*/forks/*/upper/f"))) == 1
        process.kill()
    assert world.json("forks list") == []
    world.snapcache("gc", check=True)
    assert list(world.cache.glob("data/*/forks/*")) == []


def test_kept_changes_that_a_repeat_does_not_make_again_stay_and_are_mentioned(world):
    words = "fork --write-back --backend copy -- sh -c 'head -c 9 /dev/urandom > made'"
    script = f"mount --bind -o ro . . && cd $PWD && snapcache {words}"
    assert world.call("unshare", "-Urm", "sh", "-c", script).returncode == 125
    (name,) = [fork["name"] for fork in world.json("forks list")]
    assert world.json("fsck")["problems"] == []
    world.snapcache("gc", "--max-size", "0", check=True)
    assert b"only holds changes" in world.snapcache("fork", "--name", name, "--", "true").stderr
    assert f"snapcache forks diff {name}" in world.sh(f"snapcache {words} 2>&1")
    assert world.json("forks diff", name) == [{"change": "modified", "path": "made"}]
    assert world.snapcache("forks", "apply", name).returncode == 125
    assert sorted(os.listdir(world.work)) == ["made", "made.snapcache-conflict"]
    assert world.json("forks list") == []


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_no_command_finds_the_commits_of_a_failed_write_back_without_their_files(world, backend):
    prepare(world, "linked", backend)
    line = f"snapcache fork --write-back --backend {backend} -- sh -c 'git mv a c; git commit -m c'"
    read_only = f"mount --bind -o ro . . && cd $PWD && {line}"
    failed = world.call("unshare", "-Urm", "sh", "-c", read_only)
    assert (failed.returncode, b"kept in fork" in failed.stderr) == (125, True)
    assert world.once("git status --short; git log --format=%s").stdout == b"c\nfirst\n"
    assert (world.sh("git status --short; ls"), world.json("forks list")) == ("b\nc\n", [])


def writing(text):
    def make(name):
        with open(name, "x") as file:
            file.write(text)

    return make


def making_folder(name):
    os.mkdir(name)
    writing("staged")(name + b"/f")


def cut_before_the_last_step(world):
    """Has a child die with `a`, `log` and `tree` placed, and `z` not yet."""
    world.write({"a": "old a", "log": "old log", "z": "old z"})
    if (child := os.fork()) == 0:
        try:
            rename = os.rename
            os.rename = lambda old, new: (
                os.kill(os.getpid(), signal.SIGKILL) if new.endswith(b"/z") else rename(old, new)
            )
            with Transaction(places_of(world), bytes(world.work), print) as transaction:
                transaction.put(b"a", os.lstat(world.work / "a"), writing("new a"))
                transaction.overwrite(b"log", os.lstat(world.work / "log"), writing("new log"))
                transaction.put(b"tree", None, making_folder)
                transaction.put(b"z", os.lstat(world.work / "z"), writing("new z"))
                transaction.commit()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert world.sh("cat a log tree/f z") == "new anew logstagedold z"


def settled(world):
    warnings = []
    settle_cut_write(places_of(world), bytes(world.work), warnings.append)
    texts = {path: found[1].decode() for path, found in tree_of(world.work).items() if found[2]}
    return texts, " ".join(warnings)


def test_undoing_spares_what_the_user_has_done_since(world):
    cut_before_the_last_step(world)
    world.sh("for f in a log tree/f z; do printf ', mine' >> $f; done")
    texts, said = settled(world)
    assert texts == {
        "a": "new a, mine",
        "a.snapcache-conflict": "old a",
        "log": "new log, mine",
        "log.snapcache-conflict": "old log",
        "tree/f": "staged, mine",
        "z": "old z, mine",
    }
    assert "a.snapcache-conflict" in said


def test_undoing_removes_nothing_whose_old_version_the_user_has_cleared_away(world):
    cut_before_the_last_step(world)
    world.sh("rm .snapcache-*")
    assert settled(world)[0] == {"a": "new a", "log": "new log", "z": "old z"}


@pytest.mark.parametrize("edit", ["echo mine > a", "touch b", "touch gone/new"])
def test_an_edit_during_the_staging_stops_the_write(world, edit):
    world.write({"a": "old", "gone/f": ""})
    found = {name: os.lstat(world.work / name) for name in ("a", "gone")}
    with (
        pytest.raises(SnapcacheError) as raised,
        Transaction(places_of(world), bytes(world.work), print) as transaction,
    ):
        transaction.put(b"a", found["a"], writing("new"))
        transaction.put(
            b"b", None, lambda name: (writing("new")(name), world.sh(f"sleep .02; {edit}"))
        )
        transaction.remove(b"gone", found["gone"])
        transaction.expect(b"gone", found["gone"])
        transaction.commit()
    assert raised.type is ChangedMeanwhileError
    assert "new" not in world.sh("cat a b gone/f 2>/dev/null; ls -A")
    assert ".snapcache" not in world.sh("ls -A")
