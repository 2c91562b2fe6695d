"""`snapcache stats`."""

from snapcache.engine.journal import recent_runs
from support.faults import places_of
from support.stores import du, snapshot_of


def test_an_unused_cache_has_no_runs_and_is_not_made(world):
    assert b"none yet" in world.snapcache("stats", check=True).stdout
    assert world.json("fsck")["ok"]
    assert not world.cache.exists()


def test_runs_are_counted_by_reason_and_savings_by_cause(world):
    script = "sleep 0.5; cat input > a; cat input > b"
    for text in ("one", "one", "two"):
        world.write({"input": text * 1_000_000})
        world.run(script)
    world.run("exit 3")
    stats = world.json("stats")
    assert (stats["hits"], stats["misses"], stats["uncached"], stats["records"]) == (1, 2, 1, 2)
    assert stats["miss_reasons"] == {"first_run": 1, "input_changed": 1}
    assert stats["uncached_reasons"] == {"failed": 1}
    assert stats["saved_by_sharing_bytes"] == 6_000_000
    assert 5_900_000 < stats["saved_by_compression_bytes"] < 6_100_000
    assert 0 <= du(world.cache) - stats["cache_bytes"] < 64 << 10
    assert stats["saved_seconds"] == sum(run["saved"] for run in recent_runs(places_of(world)))
    snapshot_of(world, "base")
    text = world.snapcache("stats", check=True).stdout.decode()
    assert all(part in text for part in ("1 (25%)", "input changed", "of 10.0 GiB", "1 snapshot"))
