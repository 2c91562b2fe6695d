"""A data store that has gone back in time, or has lost a ref, says so and keeps every byte."""

import os
import random
import shutil
import struct

import lmdb
import pytest

from snapcache.upkeep.collection import Collector
from snapcache.upkeep.inspection import inspect
from snapcache.upkeep.limits import Limits
from snapcache.upkeep.repairing import repair
from snapcache_store.page_audit import PageAudit
from snapcache_store.pages import PAGE_SIZE
from snapcache_store.refs import Ref
from snapcache_store.store import Store
from support.faults import places_of, problems_in
from support.stores import blob_files, content_of, database_of, noise, snapshot_of
from support.world import need_overlay, tree_of

NUMBER_AT, META_SIZE = 144, 152


@pytest.fixture
def saved(world):
    """Two snapshots, each with a blob file. `earlier` is the database before the second."""
    for seed, name in enumerate("ab"):
        world.write({f"{name}/large": noise(300_000, seed), f"{name}/small": name})
        if name == "b":
            world.earlier = database_of(world, "data").read_bytes()
        snapshot_of(world, name, world.work / name)
    return world


def overwrite(path, data, *, is_decay=False):
    """Decay leaves a file's stat alone, so its seal still holds."""
    path.write_bytes(data)
    (path.parent / "seal").unlink(missing_ok=True)  # the clock may not have ticked
    if is_decay:
        PageAudit(bytes(path)).renew(path.stat())


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return changed


def roll_back(path, **options):
    data = path.read_bytes()
    older = min((0, PAGE_SIZE), key=lambda at: struct.unpack_from("=Q", data, at + NUMBER_AT))
    overwrite(path, flipped(data, (older + NUMBER_AT + 1) * 8), **options)


def delete_rows(world, *keys):
    path = database_of(world, "data")
    with lmdb.open(str(path), subdir=False, lock=False) as file, file.begin(write=True) as change:
        assert all(change.delete(key) for key in keys)
    (path.parent / "seal").unlink()


def drop_receipts(world):
    """Release 0.1.0 wrote none."""
    shutil.rmtree(world.cache / "data/v1/receipts")


def collect(world):
    return Collector(places_of(world), Limits(1 << 30, 1e6)).collect([])


def mend(world):
    places = places_of(world)
    repair(places, inspect(places, lambda size: None), lambda size: None)


def check_whole(world, context=None):
    assert problems_in(world) == [], context
    for name in "ab":
        assert content_of(world, name) == tree_of(world.work / name), context


def test_a_flipped_commit_number_is_reported_and_repaired(saved):
    roll_back(database_of(saved, "data"))
    refused = saved.snapcache("snapshot", "restore", "b", "copy")
    assert refused.returncode == 125
    assert b"lost its last commit" in refused.stderr
    assert b"fsck --repair" in refused.stderr
    assert saved.snapcache("fsck").returncode == 1
    assert "fsck" in saved.json("gc")["warnings"][0]
    saved.snapcache("fsck", "--repair", check=True)
    check_whole(saved)


LOSSES = {
    "decay": lambda world: roll_back(database_of(world, "data"), is_decay=True),
    "decay, with no receipts": lambda world: (
        drop_receipts(world),
        roll_back(database_of(world, "data"), is_decay=True),
    ),
    "a ref's row": lambda world: delete_rows(world, b"rsnapshot/b"),
    "a ref's row, with no receipts": lambda world: (
        drop_receipts(world),
        delete_rows(world, b"rsnapshot/b"),
    ),
    "a ref and its use": lambda world: delete_rows(world, b"rsnapshot/b", b"usnapshot/b"),
    "all rows of a ref": lambda world: delete_rows(
        world, b"rsnapshot/b", b"usnapshot/b", b"ksnapshot/b"
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_gc_frees_nothing_after_a_loss_and_a_repair_undoes_it(saved, loss):
    LOSSES[loss](saved)
    assert "fsck" in collect(saved).warnings[0]
    assert len(blob_files(saved, "data")) == 2
    assert problems_in(saved)
    mend(saved)
    assert collect(saved).warnings == []
    check_whole(saved)


def test_an_older_copy_of_the_database_costs_no_blob_file_and_names_the_loss(saved):
    overwrite(database_of(saved, "data"), saved.earlier)
    assert "snapshot/b" in collect(saved).warnings[0]
    mend(saved)
    assert {(one.kind, one.name) for one in problems_in(saved)} == {("snapshot", "b")}
    assert collect(saved).warnings
    assert len(blob_files(saved, "data")) == 2
    snapshot_of(saved, "again", saved.work / "b")
    check_whole(saved)


def test_removing_a_snapshot_that_is_lost_for_good_lets_gc_work_again(saved):
    overwrite(database_of(saved, "data"), saved.earlier)
    mend(saved)
    saved.snapcache("snapshot", "rm", "b", check=True)
    assert (collect(saved).warnings, problems_in(saved)) == ([], [])
    assert len(blob_files(saved, "data")) == 1


def test_a_repair_does_not_revive_what_was_removed(saved):
    snapshot_of(saved, "gone")
    with places_of(saved).open_data() as store:
        store.refs.delete([b"snapshot/gone"])
    roll_back(database_of(saved, "data"))
    mend(saved)
    with places_of(saved).open_data() as store:
        assert store.refs.names() == {b"snapshot/a", b"snapshot/b"}


def test_a_removal_by_the_earlier_release_is_no_loss(saved):
    with places_of(saved).open_data() as store:
        store.database.write({b"rsnapshot/b": None, b"usnapshot/b": None})
    assert (problems_in(saved), collect(saved).warnings) == ([], [])
    assert len(blob_files(saved, "data")) == 1
    assert len(os.listdir(saved.cache / "data/v1/receipts")) == 1


def test_gc_gives_receipts_to_a_store_that_has_none(saved):
    drop_receipts(saved)
    assert collect(saved).warnings == []
    overwrite(database_of(saved, "data"), saved.earlier)
    assert "snapshot/b" in problems_in(saved)[0].detail


def test_a_fork_whose_ref_has_gone_without_a_trace_keeps_its_layers(world):
    need_overlay()
    setup = "mkdir node_modules; echo kept > node_modules/file"
    world.snapcache("fork", "--name", "one", "--setup", setup, "--", "true", check=True)
    drop_receipts(world)
    delete_rows(world, b"rfork/one", b"ufork/one", b"kfork/one")
    assert [(one.kind, one.name) for one in problems_in(world)] == [("fork", "one")]
    assert collect(world).warnings
    mend(world)
    assert world.json("gc", "--max-size", "0")["warnings"] == []
    shown = world.snapcache("fork", "--name", "one", "--", "cat", "node_modules/file")
    assert shown.stdout == b"kept\n"


def test_a_cache_that_has_gone_back_is_not_believed(world):
    """A record that was withdrawn could come back."""
    world.run("echo x > out", check=True)
    roll_back(database_of(world))
    assert [one.kind for one in problems_in(world)] == ["database"]
    assert world.run("echo x > out", check=True).outcome == "miss"


def check_flips(world, bits):
    data, sound = world.cache / "data", world.root / "sound"
    shutil.copytree(data, sound)
    path, reported = database_of(world, "data"), 0
    for bit in bits:
        shutil.rmtree(data)
        shutil.copytree(sound, data)
        overwrite(path, flipped(path.read_bytes(), bit))
        is_reported = bool(problems_in(world))
        assert bool(collect(world).warnings) == is_reported, bit
        if is_reported:
            mend(world)
        check_whole(world, bit)
        reported += is_reported
    return reported


def meta_bits(start, end):
    return [page * 8 + bit for page in (0, PAGE_SIZE) for bit in range(start * 8, end * 8)]


@pytest.mark.parametrize("more_commits", range(4))
def test_no_flip_of_a_commit_number_costs_a_snapshot(world, more_commits):
    """Without receipts. A flip may make the two numbers equal, or neighbours in reverse."""
    world.write({"a/file": "a", "b/file": "b"})
    snapshot_of(world, "a", world.work / "a")
    with places_of(world).open_data() as store:
        for number in range(more_commits):
            store.database.write({b"cfiller": b"%d" % number})
    snapshot_of(world, "b", world.work / "b")
    drop_receipts(world)
    assert check_flips(world, meta_bits(NUMBER_AT, NUMBER_AT + 1))


@pytest.mark.slow
def test_no_flip_in_a_meta_page_costs_a_snapshot(saved):
    drop_receipts(saved)
    assert check_flips(saved, random.Random(15).sample(meta_bits(0, META_SIZE), 600)) > 25


def test_no_sound_history_looks_like_a_loss(tmp_path):
    chance, expected = random.Random(15), set()
    for _ in range(150):
        with Store(bytes(tmp_path), durable=True) as store:
            assert store.refs.names() == expected
            name = b"snapshot/%d" % chance.randrange(8)
            match chance.randrange(5):
                case 0:
                    store.refs.delete([name])
                    expected.discard(name)
                case 1:
                    store.database.replace(list(store.database.scan(b"")))
                case 2:
                    store.database.audit()
                case _:
                    store.refs.set(name, Ref(note=chance.randbytes(chance.choice([9, 90_000]))))
                    expected.add(name)
