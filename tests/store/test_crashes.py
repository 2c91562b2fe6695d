"""A failure at any moment leaves a sound store, and the next run is right."""

import pytest

from support.faults import DRILLS, ERROR, KILL, Drill, kill_at_random, places_of, problems_in
from support.stores import content_of, snapshot_of
from support.tools import need
from support.world import need_overlay, tree_of


@pytest.mark.parametrize("name", DRILLS)
def test_a_failure_at_every_step(world, name):
    """Kills and errors take turns. bench/store.py tries both at each step."""
    need("strace")
    if name == "write-back":
        need_overlay()
    assert DRILLS[name](Drill(world), lambda index: [(KILL, ERROR)[index % 2]]) >= 10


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
    steps = drill.steps_of(words, world.cache / "data")
    assert any(step.call in ("fsync", "fdatasync") for step in steps)
    for index, step in enumerate(steps):
        result = drill.fail_at(words, step, (ERROR, KILL)[index % 2])
        assert problems_in(world) == [], step
        assert content_of(world, "kept") == tree_of(earlier), step
        with places_of(world).open_data() as store:
            is_there = store.refs.get(b"snapshot/new") is not None
        if is_there or result.returncode == 0:
            assert content_of(world, "new") == tree_of(world.work), step
