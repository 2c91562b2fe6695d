"""A kill or an error while the data store changes costs no snapshot, and raises no false alarm."""

import pytest

from support.faults import ERROR, KILL, Drill, places_of, problems_in
from support.stores import content_of, snapshot_of
from support.tools import need
from support.world import tree_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("words", ["snapshot save old", "snapshot rm old", "gc"])
def test_a_failure_at_every_step(world, words):
    need("strace")
    drill = Drill(world)
    world.sh("mkdir ../kept ../old ../gone; for n in kept old gone; do echo $n > ../$n/file; done")
    for name in ("kept", "old", "gone"):
        snapshot_of(world, name, world.root / name)
    world.snapcache("snapshot", "rm", "gone", check=True)
    drill.save_state()
    allowed = [tree_of(world.root / "old"), *([tree_of(world.work)] if "save" in words else [])]
    failures = drill.failures(words.split(), world.cache / "data", lambda _: (KILL, ERROR))
    for step, fault, result in failures:
        context = step, fault, result.stderr
        assert problems_in(world) == [], context
        assert content_of(world, "kept") == tree_of(world.root / "kept"), context
        with places_of(world).open_data() as store:
            names = store.refs.names() - {b"snapshot/kept"}
        assert names == {b"snapshot/old"} or ("rm" in words and not names), context
        if names:
            expected = allowed if result.returncode else allowed[-1:]
            assert content_of(world, "old") in expected, context
            assert result.returncode or "rm" not in words, context
