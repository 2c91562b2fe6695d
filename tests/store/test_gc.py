"""The limits, and `snapcache gc`."""

import fcntl
import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcache.upkeep.eviction import Candidate, choose
from snapcache_store.refs import Ref
from support.faults import places_of, problems_in
from support.stores import (
    blob_files,
    content_of,
    database_of,
    du,
    flip_within,
    layer_of,
    noise,
    snapshot_of,
)
from support.world import need_overlay, tree_of, wait_until


def produce(world, name, size=1_000_000, **options):
    """A task of its own, with an output that does not compress. Returns the outcome."""
    (world.work / name).unlink(missing_ok=True)
    return world.run(f"head -c {size} /dev/urandom > {name}", check=True, **options).outcome


def test_the_least_recently_used_goes_first_and_a_dry_run_is_the_same_plan(world):
    assert [produce(world, name) for name in "abca"] == ["miss", "miss", "miss", "hit"]
    before = tree_of(world.cache, skip=("upkeep.lock",))
    planned = world.json("gc", "--max-size", "2.5M", "--dry-run")
    assert tree_of(world.cache, skip=("upkeep.lock",)) == before
    done = world.json("gc", "--max-size", "2.5M")
    assert planned["removed"] == done["removed"]
    assert done["removed"]["records"] == 1
    assert du(world.cache) <= 2.5 * 2**20
    assert [produce(world, name) for name in "acb"] == ["hit", "hit", "miss"]


def test_the_size_limit_holds_without_being_asked_and_a_hit_does_not_collect(world):
    limit = {"SNAPCACHE_MAX_SIZE": "2.5M"}
    for name in "abcd":
        produce(world, name, env=limit)
        wait_until(lambda: du(world.cache) <= 2.5 * 2**20)
    assert produce(world, "d", env={"SNAPCACHE_MAX_SIZE": "0"}) == "hit"
    assert produce(world, "c", env=limit) == "hit"


def test_the_age_limit_holds_without_being_asked(world):
    produce(world, "old")
    (old,) = blob_files(world)
    time.sleep(1)
    produce(world, "new", size=10, env={"SNAPCACHE_MAX_AGE": "1s"})
    wait_until(lambda: not old.exists())


@pytest.mark.parametrize("sizes", [range(7, 3500, 7), [1350] * 600, [60] * 30 + [1970] * 400])
def test_the_database_file_shrinks(world, sizes):
    with places_of(world).open_cache() as store:
        for number in range(10):
            with store.blobs.writer() as writer:
                blobs = [writer.add(noise(size, f"{number} {n}")) for n, size in enumerate(sizes)]
            store.refs.set(b"memo/%d" % number, Ref(blobs))
    assert database_of(world).stat().st_size > 7 << 20
    world.snapcache("gc", "--max-size", "4M", check=True)
    assert 2 << 20 < du(world.cache) <= 4 << 20
    assert problems_in(world) == []


def test_layers_and_compiled_wasm_count_but_a_locked_layer_and_snapshots_stay(world):
    layers = []
    for name in ("idle", "mounted"):
        world.write({"large": noise(500_000, name)})
        layers.append(layer_of(world, snapshot_of(world, name)))
    (compiled := world.cache / "cache/v1/compiled").mkdir()
    (compiled / ("0" * 64)).write_bytes(noise(500_000))
    assert world.json("stats")["cache_bytes"] > 1_500_000
    lock = os.open(layers[1], os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    removed = world.json("gc", "--max-size", "700K")["removed"]
    os.close(lock)
    assert (removed["layers"], removed["compiled_modules"]) == (1, 1)
    assert [layer.exists() for layer in layers] == [False, True]
    world.snapcache("gc", "--max-size", "0", "--max-age", "0", check=True)
    assert os.listdir(layers[0].parent) == []
    assert content_of(world, "mounted") == tree_of(world.work)


def test_a_removed_snapshot_frees_its_space_unless_another_is_damaged(world):
    world.write({"a/large": noise(500_000), "b/a-name-to-damage": ""})
    snapshot_of(world, "removed", world.work / "a")
    snapshot_of(world, "kept", world.work / "b")
    with places_of(world).open_data() as store:
        store.refs.delete([b"snapshot/removed"])
    sound = database_of(world, "data").read_bytes()
    flip_within(database_of(world, "data"), b"a-name-to-damage")
    assert world.json("gc")["warnings"]
    assert len(blob_files(world, "data")) == 1
    database_of(world, "data").write_bytes(sound)
    assert world.json("gc")["freed_bytes"] >= 500_000
    assert blob_files(world, "data") == []


def test_it_clears_what_killed_runs_left_and_spares_a_running_one(world):
    need_overlay()
    world.env["TMPDIR"] = str(world.root)
    script = "echo $0 > $0; echo started; read line"
    words = (world.program, "run", "-q", "--backend", "overlay", "--", "sh", "-c", script)
    killed, running = (world.start(*words, name, stdin=-1) for name in ("killed", "running"))
    with killed, running:
        for process in (killed, running):
            assert process.stdout.readline() == b"started\n"
        killed.kill()
        killed.communicate()
        folder = world.cache / "cache/v1"
        partials = [folder / name for name in ("blobs/00/1.partial", "layers/2.partial/file")]
        for path in [*partials, folder / "data.lmdb.3.partial"]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("half")
        wait_until(lambda: world.json("gc") and len(os.listdir(folder / "scratch")) == 1)
        assert list(folder.rglob("*.partial")) == []
        running.communicate(b"go on\n")
    assert (running.returncode, os.listdir(world.work)) == (0, ["running"])


def test_bad_limits_are_refused(world):
    result = world.snapcache("gc", "--max-size", "lots")
    assert (result.returncode, b"such as 10G" in result.stderr) == (125, True)


def candidate(number, parts, in_use=False):
    return Candidate(b"%d" % number, number, lambda: parts, in_use)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sets(st.integers(1, 30), max_size=6), max_size=12), st.integers(0, 200))
def test_what_is_kept_fits_and_is_the_most_recent(sets, limit):
    parts = [{b"%d" % size: size for size in sizes} for sizes in sets]
    choice = choose(map(candidate, range(99), parts), limit=limit, slack=0, used_after=-1)
    kept = sorted(map(int, choice.kept))
    could_fit = [number for number, sizes in enumerate(sets) if sum(sizes) <= limit]
    assert kept == could_fit[len(could_fit) - len(kept) :]
    assert choice.size == sum(set().union(*(sets[number] for number in kept))) <= limit
    if left_out := could_fit[: len(could_fit) - len(kept)]:
        assert sum(set().union(*(sets[number] for number in [*kept, left_out[-1]]))) > limit


def test_the_slack_spares_a_new_result_that_fits_the_limit():
    candidates = [candidate(1, {b"old": 20}), candidate(2, {b"new": 95})]
    assert choose(candidates, limit=100, slack=10, used_after=0).kept == {b"2"}
