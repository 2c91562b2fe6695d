"""A damaged cache costs one warning and a re-run. Named snapshots are never thrown away."""

import os
import random
import shutil

import pytest

from snapcache_store import network
from snapcache_store.errors import DamagedDatabaseError, StoreError
from snapcache_store.page_audit import PageAudit
from snapcache_store.store import Store
from support.faults import places_of, problems_in
from support.stores import (
    blob_files,
    content_of,
    database_of,
    flip,
    flip_within,
    layer_of,
    noise,
    snapshot_of,
    with_small_store,
)
from support.world import tree_of

BUILD = "cat large > out; cat large large > twice; tr a-z A-Z < small > upper; echo built"
LARGE = noise(400_000)


def build(world):
    """Checks the result. Returns the outcome and the number of warnings."""
    for name in ("out", "twice", "upper"):
        (world.work / name).unlink(missing_ok=True)
    result = world.reported("run", "--", "sh", "-c", BUILD)
    assert (result.returncode, result.stdout) == (0, b"built\n"), result.stderr
    assert (world.work / "out").read_bytes() == LARGE
    assert (world.work / "twice").read_bytes() == LARGE * 2
    assert world.read("upper") == "SOME SMALL TEXT"
    return result.outcome, result.stderr.count(b"warning:")


@pytest.fixture
def built(world):
    world.write({"large": LARGE, "small": "some small text"})
    assert build(world) == ("miss", 0)
    return world


def scramble_pages(path):
    data = bytearray(path.read_bytes())
    for start in range(8192, len(data), 4096):
        data[start + 16 : start + 4096] = noise(4080, start)
    path.write_bytes(data)


HARMS = {
    "an empty database": lambda world: os.truncate(database_of(world), 0),
    "a database cut in half": lambda world: os.truncate(database_of(world), 12288),
    "a flipped header": lambda world: flip(database_of(world), 16),
    "scrambled pages": lambda world: scramble_pages(database_of(world)),
    "a flipped inline blob": lambda world: flip_within(database_of(world), b"SOME SMALL TEXT"),
    "flipped blob files": lambda world: [flip(path, 5000) for path in blob_files(world)],
    "missing blob files": lambda world: shutil.rmtree(world.cache / "cache/v1/blobs"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damage_gives_one_warning_and_then_heals(built, harm):
    HARMS[harm](built)
    outcome, warnings = build(built)
    assert (outcome != "hit", warnings) == (True, 1)
    if outcome == "uncached":
        assert build(built) == ("miss", 0)
    assert build(built) == ("hit", 0)
    assert problems_in(built) == []


@pytest.mark.parametrize("harm", ["scrambled pages", "a flipped inline blob", "missing blob files"])
def test_fsck_finds_damage_changes_nothing_and_repairs_when_asked(built, harm):
    HARMS[harm](built)
    before = database_of(built).read_bytes()
    found = built.json("fsck")
    assert not found["ok"]
    assert {problem["kind"] for problem in found["problems"]} in ({"database"}, {"blob", "record"})
    assert built.snapcache("fsck").returncode == 1
    assert database_of(built).read_bytes() == before
    repaired = built.json("fsck", "--repair")
    assert repaired["ok"]
    assert all(problem["repaired"] for problem in repaired["problems"])
    assert build(built) == ("miss", 0)


def test_decay_that_the_seal_misses_kills_at_most_one_process(built):
    database = database_of(built)
    scramble_pages(database)
    PageAudit(bytes(database)).renew(database.stat())
    built.snapcache("run", "--", "sh", "-c", BUILD)
    assert [build(built)[0] for _ in range(3)][-1] == "hit"


def test_damaged_pages_end_in_typed_errors(tmp_path):
    """Without the audit, about one in twelve of these dies by SIGBUS."""
    chance = random.Random(8)
    with Store(bytes(tmp_path), durable=True) as store:
        keys = [chance.randbytes(33) for _ in range(120)]
        store.database.write({key: noise(chance.choice([10, 300, 5000])) for key in keys})
    database = tmp_path / "v1/data.lmdb"
    sound, refused = database.read_bytes(), 0
    for _ in range(200):
        data = bytearray(sound)
        for _ in range(8):
            page = chance.randrange(len(data) // 4096) * 4096
            data[page + chance.randrange(chance.choice([64, 4096]))] ^= chance.randrange(1, 256)
        database.write_bytes(data)
        (tmp_path / "v1/seal").unlink()  # the clock may not have ticked
        try:
            with Store(bytes(tmp_path), durable=True) as store:
                store.database.get_many(keys)
                store.database.write(dict.fromkeys(keys[::3]))
        except StoreError:
            refused += 1
    assert 0 < refused < 200


def test_a_read_only_cache_gives_hits_and_warns_on_a_miss(unprivileged_world):
    world = unprivileged_world
    world.write({"large": LARGE, "small": "some small text"})
    assert build(world) == ("miss", 0)
    world.call("chmod", "-R", "a-w", world.cache, check=True)
    assert build(world) == ("hit", 0)
    world.write({"small": "SOME small text"})
    assert build(world) == ("uncached", 1)


def on_small_disk(world, size, script):
    run = f"build() {{ rm -f out; snapcache run -- sh -c '{BUILD}'; cmp large out; }}"
    return with_small_store(world, size, f"{run}\n{script}")


@pytest.mark.parametrize("prepare", ["fill", "snapcache run -q -- true; fill", "true"])
def test_a_full_disk_gives_one_warning(world, prepare):
    world.write({"large": LARGE, "small": "x"})
    output = on_small_disk(world, "256k", f"{prepare}; build; snapcache fsck")
    assert (output.count("warning:"), output.count("built")) == (1, 1), output


@pytest.mark.parametrize("content", [LARGE, noise(100_000)], ids=["in files", "inline"])
def test_a_full_disk_still_gives_hits_and_gc_frees_it(world, content):
    world.write({"large": content, "small": "x"})
    script = "build; fill; build; snapcache gc --max-size 0; snapcache run -- true; snapcache fsck"
    output = on_small_disk(world, "2m", script)
    assert (output.count("snapcache: hit"), output.count("snapcache: miss")) == (1, 2), output


@pytest.mark.parametrize(
    ("about", "kind"),
    [("nfs4 server:/export rw", "nfs4"), (r"9p C:\134 rw,aname=drvfs;path=C:\;uid=0", "drvfs")],
)
def test_a_network_file_system_is_refused(tmp_path, monkeypatch, about, kind):
    """No test can mount NFS, so a table of mounts says that /dev/shm is."""
    line = "36 25 0:{} / /a\\040\r- rw shared:1 - {}\n"
    minor = os.minor(os.stat("/dev/shm").st_dev)
    monkeypatch.setattr(network, "MOUNTS", str(tmp_path / "mounts"))
    (tmp_path / "mounts").write_text(line.format(minor + 1, about) + line.format(minor, "9p - rw"))
    assert [point for _, point, _ in network.mount_table()] == [b"/a \r-"] * 2
    assert network.network_file_system(b"/dev/shm") == ""
    (tmp_path / "mounts").write_text(line.format(minor, about))
    root = f"/dev/shm/snapcache-test-{os.getpid()}"
    with pytest.raises(StoreError, match=f"{kind}.*SNAPCACHE_DIR"):
        Store(root.encode())
    assert not os.path.exists(root)


def test_fsck_names_the_snapshots_that_damage_touches_and_keeps_them(world):
    world.write({"a/large": LARGE, "b/other": "other"})
    for name, folder in (("first", "a"), ("both", "."), ("spared", "b")):
        snapshot_of(world, name, world.work / folder)
    flip(blob_files(world, "data")[0], 5000)
    assert b"snapshot first" in world.snapcache("fsck").stdout
    assert world.json("fsck", "--repair")["damaged_snapshots"] == ["both", "first"]
    snapshot_of(world, "again")
    assert problems_in(world) == []
    assert content_of(world, "first") == tree_of(world.work / "a")


@pytest.mark.parametrize("copy", ["layer", "record"])
def test_repair_mends_a_snapshot_from_another_copy(world, copy):
    world.write({"large": LARGE})
    tree, expected = snapshot_of(world, "base"), tree_of(world.work)
    layer_of(world, tree) if copy == "layer" else world.run("cat large > out")
    blob_files(world, "data")[0].unlink()
    assert world.json("fsck", "--repair")["ok"]
    assert content_of(world, "base") == expected


@pytest.mark.parametrize(
    "harm", ["echo y > d/file", "rm d/file", "touch d/more", "chmod 600 d/file", "ln -sfn e link"]
)
def test_fsck_checks_layers(world, harm):
    world.sh("mkdir d; echo x > d/file; chmod 644 d/file; ln -s d link")
    layer = layer_of(world, snapshot_of(world, "base"))
    assert problems_in(world) == []
    world.sh(harm, cwd=layer)
    assert [problem.kind for problem in problems_in(world)] == ["layer"]
    assert world.json("fsck", "--repair")["ok"]
    assert not layer.exists()


@pytest.mark.parametrize("pages", [(0, 1), (1,), "branches"])
def test_a_damaged_durable_database_is_salvaged_and_never_reset(world, pages):
    world.write({f"{n}.txt": noise(n * 20, n) for n in range(300)} | {"large": noise(5 << 20)})
    snapshot_of(world, "base")
    database = database_of(world, "data")
    data = bytearray(database.read_bytes())
    if pages == "branches":
        heads = {n: data[n * 4096 : n * 4096 + 12] for n in range(len(data) // 4096)}
        pages = [n for n, head in heads.items() if head == n.to_bytes(8, "little") + b"\0\0\1\0"]
    for page in pages:
        data[page * 4096 : (page + 1) * 4096] = bytes(4096)
    database.write_bytes(data)
    assert "fsck --repair" in world.json("gc")["warnings"][0]
    with pytest.raises(DamagedDatabaseError):
        places_of(world).open_data()
    assert database.read_bytes() == data
    assert world.json("fsck", "--repair")["ok"]
    assert content_of(world, "base") == tree_of(world.work)
    assert [path.read_bytes() for path in database.parent.glob("*.damaged-*")] == [data]


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_lost_durable_database_does_not_cost_its_blob_files(world, harm):
    world.write({"large": LARGE})
    snapshot_of(world, "base")
    harm(database_of(world, "data"))
    assert world.json("gc")["warnings"]
    assert len(blob_files(world, "data")) == 1
