"""A failure at any moment leaves a sound store, and the next run is right."""

import pytest

from support.faults import DRILLS, ERROR, KILL, Drill, kill_at_random, places_of, problems_in
from support.stores import content_of, snapshot_of
from support.tools import need
from support.world import need_overlay, tree_of


def in_turns(index):
    """bench/store.py tries both at each step."""
    return [(KILL, ERROR)[index % 2]]


@pytest.mark.slow
@pytest.mark.parametrize("name", DRILLS)
def test_a_failure_at_every_step(world, name):
    need("strace")
    if name == "write-back":
        need_overlay()
    assert DRILLS[name](Drill(world), in_turns) >= 10


def test_random_kills(world):
    need_overlay()
    kill_at_random(Drill(world), kills=6, seed=8)


def test_a_failed_save_keeps_the_earlier_snapshot_and_a_reported_one_is_whole(world):
    need("strace")
    drill = Drill(world)
    earlier = world.root / "earlier"
    earlier.mkdir()
    (earlier / "file").write_text("earlier")
    snapshot_of(world, "kept", earlier)
    drill.save_state()
    words = ("snapshot", "save", "new")
    calls = set()
    for step, _, result in drill.failures(words, world.cache / "data", in_turns):
        calls.add(step.call)
        assert problems_in(world) == [], step
        assert content_of(world, "kept") == tree_of(earlier), step
        with places_of(world).open_data() as store:
            is_there = store.refs.get(b"snapshot/new") is not None
        if is_there or result.returncode == 0:
            assert content_of(world, "new") == tree_of(world.work), step
    assert {"fsync", "fdatasync"} <= calls
