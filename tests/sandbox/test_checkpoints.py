"""Checkpoints, held to what plain tools see in the sandbox."""

import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest

import snapcache
from support.world import need_overlay, tree_of, wait_until

LISTING = (
    "find . -mindepth 1 \\( -type d -printf '%p %m\\n' -o -printf '%p %y %m %T@ %l\\n' \\) | sort;"
    "find . -type f -exec cksum {} + | sort -k 3"
)
# Enough paths for an overlay to seal them into a layer.
INSTALL = "mkdir -p deps && (cd deps && seq {0} {1} | xargs touch)"
GIT = "git -c user.name=t -c user.email=t@example.test"


def sh(box, script):
    result = box.exec(script)
    assert result.exit_code == 0, result.stderr
    return result.stdout.decode()


def random_edit(chance):
    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    one, other, number = path(), path(), chance.randrange(400)
    return chance.choice(
        [
            f"mkdir -p $(dirname {one}); echo {number} > {one}",
            f"echo {number} >> {one}",
            f"rm -rf {one}",
            f"rm -rf {one}; mkdir -p {one}/c",
            f"mv {one} {other}",
            f"chmod {chance.choice([700, 755, 711])} {one}",
            f"touch -h -d @{number} {one}",
            f"rm -rf {one}; ln -s nowhere {one}",
            INSTALL.format(number, number + 520),
            f"rm -rf deps{chance.choice(['', '/1*'])}",
        ]
    )


@pytest.mark.parametrize(
    ("backend", "frozen", "seed"),
    [("overlay", False, 1), ("overlay", False, 2), ("overlay", True, 3), ("copy", False, 4)],
)
def test_random_edits_and_rollbacks(world, open_box, backend, frozen, seed):
    need_overlay()
    world.write({f"{x}/{y}/{z}": x + y + z for x in "ab" for y in "abc" for z in "ab"})
    before, chance = tree_of(world.work), random.Random(seed)
    box = open_box(backend, frozen=frozen)
    marks = [(box.checkpoint(), sh(box, LISTING))]
    for _ in range(14):
        box.exec(";".join(random_edit(chance) for _ in range(3)))
        if chance.random() < 0.7:
            listing = sh(box, LISTING)
            marks.append((box.checkpoint(), listing))
            assert sh(box, LISTING) == listing
        if chance.random() < 0.6:
            mark, listing = chance.choice(marks)
            box.restore(mark)
            assert sh(box, LISTING) == listing
    listing = sh(box, LISTING)
    with box.fork() as twin, snapcache.open_sandbox(snapshot=box.snapshot(), backend="copy") as new:
        assert sh(twin, LISTING) == sh(new, LISTING) == listing
        assert twin.changes() == box.changes()
        assert tree_of(world.work) == before
        box.apply()
        assert tree_of(world.work) == tree_of(new.root)
    assert box.changes() == []


def stored_bytes(world):
    return sum(path.stat().st_blocks for path in world.cache.rglob("*") if path.is_file()) * 512


def test_after_an_install_a_fork_a_snapshot_and_a_checkpoint_store_only_the_edit(world, open_box):
    need_overlay()
    box = open_box("overlay")
    sh(box, "mkdir deps; cd deps; head -c 6000000 /dev/urandom | split -b 10000")
    box.snapshot()
    before = stored_bytes(world)
    box.fs.write("edit", "one")
    box.checkpoint()
    box.snapshot()
    with box.fork() as twin:
        assert len(twin.changes()) == 601
        assert stored_bytes(world) - before < 500_000


def test_sealing_keeps_tmp_the_network_and_ports(world, open_box):
    need_overlay()
    box, note = open_box("overlay", network="private"), f"/tmp/{world.root.name}.note"
    port = box.expose(8000)
    seen = f"readlink /proc/self/ns/net; cat {note}"
    before = sh(box, f"echo kept > {note}; {INSTALL.format(1, 600)}; {seen}")
    mount = sh(box, "readlink /proc/self/ns/mnt; echo $PPID")
    box.checkpoint()
    assert sh(box, "readlink /proc/self/ns/mnt; echo $PPID") != mount
    assert (sh(box, seen), box.expose(8000), Path(note).exists()) == (before, port, False)


def test_a_background_process_survives_a_large_checkpoint_and_may_write(open_box, disk_backend):
    box = open_box(disk_backend)
    churn = "while :; do echo more >> log; mkdir -p t/u; touch t/u/v; rm -r t; done"
    sh(box, f"{INSTALL.format(1, 600)}; ({churn}) > /dev/null 2>&1 &")
    marks = [box.checkpoint() for _ in range(5)]
    size = box.fs.stat("log").size
    wait_until(lambda: box.fs.stat("log").size > size)
    assert len(set(marks)) == 5


def test_the_command_line_sees_and_applies_what_was_sealed(world, open_box):
    need_overlay()
    world.write({"old/file": "", "kept": "a"})
    with open_box("overlay", name="agent") as box:
        sh(box, f"{INSTALL.format(1, 600)}; rm -r old; echo b > kept")
        box.checkpoint()
        sh(box, "rm deps/7; touch late")
        expected = [(change.kind, change.path) for change in box.changes()]
        listing = sh(box, LISTING)
    assert len(expected) == 602
    world.snapcache("gc", "--max-size", "1", check=True)
    assert world.snapcache("fsck").returncode == 0
    assert [(c["change"], c["path"]) for c in world.json("forks diff", "agent")] == expected
    in_fork = world.snapcache("fork", "--name", "agent", "--", "sh", "-c", LISTING, check=True)
    assert in_fork.stdout.decode() == listing
    world.snapcache("forks", "apply", "agent", check=True)
    assert world.sh(LISTING) == listing


@pytest.mark.parametrize("backend", ["overlay", "copy"])
@pytest.mark.parametrize("top", [".", "../linked"])
def test_a_restore_takes_back_commits(world, backend, top):
    need_overlay()
    world.write({"a": "1"})
    world.sh(f"git init -q; git add a; {GIT} commit -qm first; git worktree add -q ../linked")
    with snapcache.open_sandbox(world.work / top, backend=backend) as box:
        first = box.checkpoint()
        sh(box, f"echo 2 > a; {GIT} commit -qam second")
        second = box.checkpoint()
        for mark, log in ((first, "first\n"), (second, "second\nfirst\n")):
            box.restore(mark)
            assert sh(box, "git fsck --no-dangling; git status --short; git log --format=%s") == log


def test_checkpoints_go_with_their_sandbox_and_survive_collection(backend, world, open_box):
    box = open_box(backend)
    box.fs.write("big", random.Random(0).randbytes(2_000_000))
    mark = box.checkpoint()
    box.fs.rm("big")
    world.snapcache("gc", check=True)
    assert world.snapcache("fsck").returncode == 0
    box.restore(mark)
    assert box.fs.read("big") == random.Random(0).randbytes(2_000_000)
    box.close()
    world.snapcache("gc", check=True)
    assert stored_bytes(world) < 1_500_000


def test_files_closed_to_their_owner_come_back(unprivileged_world):
    need_overlay()
    code = """if True:
        import snapcache
        for backend in ("overlay", "copy"):
            with snapcache.open_sandbox(".", backend=backend) as box:
                box.exec("mkdir -p d/e; echo secret > d/e/f; chmod 0 d/e/f d/e; chmod 500 d")
                mark = box.checkpoint()
                box.exec("chmod 700 d d/e; rm -r d/e; chmod 500 d")
                box.restore(mark)
                show = "stat -c %a d d/e; chmod 700 d/e; stat -c %a d/e/f; chmod 600 d/e/f"
                print(*box.exec(show + "; cat d/e/f").stdout.decode().split())
                box.exec("chmod 700 d; seq 600 | xargs touch")
                box.checkpoint()
                assert box.exec("mv d moved; ls | wc -l").stdout == b"601\\n"
    """
    python = Path(unprivileged_world.program).with_name("python")
    assert unprivileged_world.call(python, "-c", code, check=True).stdout == b"500 0 0 secret\n" * 2


def test_a_restore_lets_make_see_what_it_saw(world, open_box, disk_backend):
    world.write({"Makefile": "out: in\n\tcp in out\n", "in": "1"})
    box = open_box(disk_backend)
    sh(box, "make; touch -d '1 hour ago' out; echo 2 > in")
    stale = box.checkpoint()
    sh(box, "make")
    fresh = box.checkpoint()
    for mark, status in ((stale, 1), (fresh, 0)):
        box.restore(mark)
        assert box.exec("make -q").exit_code == status


def test_the_same_install_can_be_sealed_twice(open_box):
    need_overlay()
    box = open_box("overlay")
    empty = box.checkpoint()
    sh(box, INSTALL.format(1, 600))
    installed = box.checkpoint()
    for mark in (empty, installed):
        box.restore(mark)
    box.checkpoint()
    assert len(box.fs.readdir("deps")) == 600


def test_ctrl_c_while_it_seals_leaves_the_sandbox_usable(world, open_box):
    need_overlay()
    box, caller = open_box("overlay"), threading.get_ident()
    sh(box, INSTALL.format(1, 3000))

    def interrupt():
        wait_until(lambda: os.path.samefile(f"/proc/self/fd/{box._instance._handle}", os.devnull))
        signal.pthread_kill(caller, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        box.checkpoint()
        time.sleep(60)
    assert sh(box, "ls deps | wc -l") == "3000\n"
