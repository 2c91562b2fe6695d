"""What the conformance suite leaves out: bad input, the store, and the command line."""

import errno
import os
import warnings

import pytest

import snapcache
from support.world import REPOSITORY, need_overlay, tree_of

PROBE = REPOSITORY / "snapcache/sandbox/conformance/probe.wat"


@pytest.mark.parametrize(
    "options",
    [
        {"folder": "/no/such/folder"},
        {"folder": 3},
        {"snapcache_dir": ""},
        {"name": "../up"},
        {"name": ""},
        {"name": 3},
        {"backend": None},
        {"fallback": "memory"},
        {"cwd": "nul\0"},
    ],
    ids=str,
)
def test_a_bad_way_to_open_is_refused(options):
    with pytest.raises(snapcache.UsageError):
        snapcache.open_sandbox(**{"backend": "memory"} | options)
    assert snapcache.list_sandboxes() == []


@pytest.mark.parametrize(
    "misuse",
    [
        lambda box: box.exec([]),
        lambda box: box.exec(b"true"),
        lambda box: box.exec(["echo", 3]),
        lambda box: box.exec("true\0"),
        lambda box: box.exec("true", timeout=0),
        lambda box: box.exec("true", timeout=float("nan")),
        lambda box: box.exec("true", env={"A=B": "c"}),
        lambda box: box.exec("true", env={"A": 1}),
        lambda box: box.exec("true", stdin=None),
        lambda box: box.fs.read(None),
        lambda box: box.fs.read("a", offset=-1),
        lambda box: box.fs.write("a", 3),
        lambda box: box.fs.chmod("a", 755),
        lambda box: box.snapshot("a/b"),
        lambda box: box.fork(".hidden"),
    ],
)
def test_a_bad_argument_is_refused(misuse, open_box):
    box = open_box("native")
    with pytest.raises(snapcache.UsageError):
        misuse(box)
    assert box.changes() == []


def test_paths_work_up_to_the_stated_depth(backend, open_box):
    box = open_box(backend)
    box.fs.write("d/" * 199 + "file", "deep")
    with snapcache.open_sandbox(snapshot=box.snapshot(), backend="memory") as copy:
        assert copy.fs.read("d/" * 199 + "file") == b"deep"
    with pytest.raises(OSError, match=os.strerror(errno.ENAMETOOLONG)):
        box.fs.write("d/" * 200 + "file", "")


def test_a_fifo_does_not_hang_a_read(open_box):
    box = open_box("native")
    box.exec("mkfifo pipe")
    assert box.fs.stat("pipe").kind == "other"
    with pytest.raises(OSError, match="Not a regular file"):
        box.fs.read("pipe")


def test_endless_output_stops_the_command(open_box):
    with pytest.raises(snapcache.CommandStoppedError, match="256 MiB") as caught:
        open_box("native").exec("cat /dev/zero")
    assert 255 << 20 <= len(caught.value.stdout) <= 256 << 20


def test_a_name_is_one_for_all_backends_and_has_one_user(open_box):
    open_box("memory", name="a")
    open_box("copy", name="b")
    for backend, name in (("copy", "a"), ("native", "a"), ("memory", "b"), ("copy", "b")):
        with pytest.raises(snapcache.UsageError, match="already"):
            open_box(backend, name=name)
    with pytest.raises(snapcache.SnapcacheError, match="in use"):
        snapcache.remove_sandbox("a")


def test_gc_takes_nothing_from_a_sandbox(backend, world, open_box):
    world.write({"old": "from the folder"})
    with open_box(backend, name="kept") as named:
        named.fs.write("new", "written")
        snapshot = named.snapshot()
    with snapcache.open_sandbox(snapshot=snapshot, backend=backend) as unnamed:
        snapcache.remove_snapshot(snapshot)
        world.snapcache("gc", env={"SNAPCACHE_MAX_SIZE": "1"}, check=True)
        with snapcache.attach_sandbox("kept") as woken:
            for box in (unnamed, woken):
                assert (box.fs.read("old"), box.fs.read("new")) == (b"from the folder", b"written")
    world.snapcache("fsck", check=True)


def test_a_store_inside_the_folder_is_no_change_and_in_no_snapshot(backend, world, open_box):
    world.write({"file": ""})
    inside = world.work / ".snapcache"
    box = open_box(backend, snapcache_dir=inside)
    if box.traits.native_commands:
        assert box.exec(["touch", "new"]).exit_code == 0
    box.fs.write("new", "")
    with box.fork() as twin:
        assert [change.path for change in twin.changes()] == ["new"]
    with snapcache.open_sandbox(snapshot=box.snapshot(), backend="copy", snapcache_dir=inside) as b:
        assert b.fs.readdir() == ["file", "new"]


def test_wasm_cannot_write_to_a_store_inside_the_folder(world, open_box):
    world.write({"probe.wat": PROBE.read_bytes()})
    box = open_box("native", snapcache_dir=world.work / ".snapcache")
    with pytest.raises(snapcache.SnapcacheError, match="may not change"):
        box.exec(["probe.wat", "write", ".snapcache/planted"])
    assert not box.fs.exists(".snapcache/planted")
    with box.fork() as inside_the_store:
        assert inside_the_store.exec(["probe.wat", "write", "fine"]).exit_code == 0


def test_an_unusable_store_gives_our_own_error(backend, world, open_box):
    (world.root / "file").touch()
    with pytest.raises(snapcache.SnapcacheError):
        open_box(backend, snapcache_dir=world.root / "file")


def test_unnamed_memory_keeps_its_writes_off_the_disk(world, open_box):
    box = open_box("memory")
    box.fs.write("secret", "only in RAM")
    with box.fork() as twin:
        assert [change.path for change in twin.changes()] == ["secret"]
        stored = [state[1] for state in tree_of(world.cache).values() if state[1]]
    assert stored
    assert not any(b"only in RAM" in content for content in stored)


def test_a_fallback_gives_what_the_plain_command_gives(disk_backend, world, open_box):
    world.write({"a/b/c": "1", "d": "2", "e": "3"})
    box = open_box("memory", fallback=disk_backend)
    script = "mv a/b x; rmdir a; echo 4 > a; rm d; ln -s x d; chmod 700 e x; mkdir -p y/z"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(snapcache.FallbackWarning):
            box.exec(script)
    assert box.changes() == []
    with pytest.warns(snapcache.FallbackWarning):
        assert box.exec(script).backend == disk_backend
    world.sh(script)
    world.snapcache("snapshot", "restore", box.snapshot(), str(world.root / "out"), check=True)
    assert tree_of(world.root / "out") == tree_of(world.work)


@pytest.mark.parametrize("kind", ["overlay", "copy"])
def test_a_named_sandbox_is_a_named_fork(kind, world, open_box):
    need_overlay()
    world.write({"old": "1"})
    with open_box(kind, name="a") as box, open_box(kind):
        box.fs.rename("old", "new")
        assert world.snapcache("forks", "list", "--json").stdout.count(b'"name"') == 1
    world.snapcache("fork", "--name", "a", "--", "cp", "new", "newer", check=True)
    with snapcache.attach_sandbox("a") as box:
        assert box.fs.readdir() == ["new", "newer"]
    world.snapcache("forks", "apply", "a", check=True)
    assert sorted(os.listdir(world.work)) == ["new", "newer"]


@pytest.mark.parametrize("kind", ["overlay", "copy"])
def test_a_warm_fork_of_the_command_line_can_be_attached_and_forked(kind, world):
    need_overlay()
    setup = "mkdir node_modules && echo installed > node_modules/dep"
    words = ("--backend", kind, "--name", "warm", "--setup", setup, "--", "true")
    world.snapcache("fork", *words, check=True)
    with snapcache.attach_sandbox("warm") as box, box.fork() as twin:
        assert twin.exec("cat node_modules/dep").stdout == b"installed\n"
        assert twin.changes() == []


def test_copy_points_the_folders_path_at_the_copy(world, open_box):
    box = open_box("copy")
    box.exec(["touch", world.work / "made"])
    assert (box.fs.exists("made"), os.listdir(world.work)) == (True, [])


def test_a_snapshot_of_a_copy_keeps_a_link_into_the_folder(world, open_box):
    world.sh('echo > file; ln -s "$PWD/file" link')
    with snapcache.open_sandbox(snapshot=open_box("copy").snapshot(), backend="memory") as box:
        assert box.fs.readlink("link") == str(world.work / "file")
