"""`snapcache push` and `snapcache pull`."""

import os

from support.servers import stored
from support.stores import noise
from support.terminal import Terminal
from support.world import tree_of

FILES = {f"data/part{n}/{m}.bin": noise(20_000, n * 9 + m) for n in range(9) for m in range(9)}


def save(world, name="data"):
    world.snapcache("snapshot", "save", name, "data", check=True)


def restored(world, name="data"):
    world.snapcache("snapshot", "restore", name, "restored", "--force", check=True)
    return tree_of(world.work / "restored")


def test_pushed_records_hit_offline_after_a_pull(machine, folder):
    ci, laptop = machine(), machine()
    remote = ("--remote", str(folder))
    ids = [ci.run(script).report["record"] for script in ("cat in.txt", "wc in.txt", "echo 3")]
    machine(SNAPCACHE_DIR=str(ci.cache)).run("echo from another project")

    assert ci.json("push", *remote, "--", "sh", "-c", "cat in.txt")["records"] == ids[:1]
    pushed = ci.json("push", *remote)
    assert (pushed["records"], pushed["already_there"]) == (ids[1:], ids[:1])

    assert machine(files={"in.txt": "two"}).json("pull", *remote)["records"] == ids[2:]
    assert laptop.json("pull", *remote, "--", "sh", "-c", "wc in.txt")["records"] == ids[1:2]
    said = laptop.snapcache("pull", *remote).stdout
    assert said.startswith(b"pulled 2 records and 0 snapshots, 1 already there; ")
    assert laptop.run("cat in.txt").outcome == "hit"


def test_a_snapshot_moves_whole_and_then_only_its_changes(machine, any_remote):
    here, there = machine(**any_remote, files=FILES), machine(**any_remote)
    here.sh("ln -s part0 data/link; mkdir data/empty; chmod 755 data/part0/0.bin")

    def moved():
        save(here)
        sizes = [
            world.json(verb, "--snapshot", "data")["bytes_moved"]
            for world, verb in ((here, "push"), (there, "pull"))
        ]
        assert restored(there) == tree_of(here.work / "data")
        return sizes

    assert min(moved()) > 81 * 20_000
    here.write({"data/part4/4.bin": noise(20_000, -100)})
    assert max(moved()) < 30_000


def test_a_long_pull_shows_progress_on_a_terminal(machine, proxy):
    here, there = machine(proxy.url, files=FILES), machine(proxy.url, TERM="xterm")
    save(here)
    here.snapcache("push", "--snapshot", "data", check=True)
    proxy.fault = lambda _, path: "trickle" if "/indexes/" in path else None
    with Terminal(there, there.program, "pull", "--snapshot", "data") as terminal:
        terminal.expect("pulling")
        terminal.expect("pulled 0 records and 1 snapshot; 1.6 MiB moved")
        assert terminal.finish() == 0


def test_a_pull_does_not_replace_a_snapshot_that_exists_only_here(machine, folder):
    theirs, ours = (machine(folder, files={"data/file": text}) for text in ("theirs", "ours"))
    save(theirs)
    save(ours)
    theirs.snapcache("push", "--snapshot", "data", check=True)
    assert theirs.json("push", "--snapshot", "data")["already_there"] == ["data"]
    refused = ours.snapcache("pull", "--snapshot", "data")
    assert refused.returncode == 125 and b"--force" in refused.stderr
    assert restored(ours) == tree_of(ours.work / "data")
    ours.snapcache("pull", "--snapshot", "data", "--force", check=True)
    assert restored(ours) == tree_of(theirs.work / "data")


def test_a_push_mends_a_lost_pack_and_with_force_a_damaged_one(machine, folder):
    here = machine(folder, files=FILES)
    save(here)
    here.snapcache("push", "--snapshot", "data", check=True)
    for damage, flags in [
        (os.unlink, ()),
        (lambda path: path.write_bytes(bytes(path.stat().st_size)), ("--force",)),
    ]:
        damage(*stored(folder, "packs"))
        there = machine(folder)
        assert there.snapcache("pull", "--snapshot", "data").returncode == 125
        assert b"data" not in there.snapcache("snapshot", "list").stdout
        assert here.json("push", "--snapshot", "data", *flags)["snapshots"] == ["data"]
        there.snapcache("pull", "--snapshot", "data", check=True)
        assert restored(there) == tree_of(here.work / "data")


def test_a_snapshot_that_holds_a_secret_stays_here(machine, folder):
    here = machine(folder, files={"data/.env": "hunter2hunter2"}, DB_PASSWORD="hunter2hunter2")
    save(here)
    result = here.snapcache("push", "--snapshot", "data")
    assert result.returncode == 125 and b".env holds the value of $DB_PASSWORD" in result.stderr
    assert stored(folder) == []


def test_failures_are_errors_that_name_the_remedy(machine, folder, proxy):
    proxy.fault = lambda *_: 502
    world = machine()
    for words, cause in [
        (["push"], "SNAPCACHE_REMOTE"),
        (["pull", "--remote", "builds"], "s3://"),
        (["pull", "--remote", proxy.url], "answered 502"),
        (["push", "--remote", f"{folder}/absent"], "create or mount it"),
        (["push", "--remote", str(folder), "--", "make"], "run it first"),
        (["push", "--remote", str(folder), "--snapshot", "absent"], "snapshot list"),
        (["pull", "--remote", str(folder), "--snapshot", "absent"], "push it first"),
        (["pull", "--remote", str(folder), "--snapshot", "../x"], "can't name a snapshot"),
    ]:
        result = world.snapcache(*words)
        assert result.returncode == 125 and cause in result.stderr.decode(), result.stderr
