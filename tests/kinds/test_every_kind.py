"""What the pipeline promises, whatever the kind of task."""

import shutil

import pytest

from support.stores import database_of, flip_within, noise
from support.world import wait_until


def test_it_misses_hits_and_sees_an_edit(task):
    first, second = task.perform(), task.perform()
    assert first[:3] == ("miss", "first_run", "one")
    assert second[:4] == ("hit", None, "one", first.record)
    task.edit("two")
    edited = task.perform()
    assert edited[:3] == ("miss", "input_changed", "two")
    assert "in/source" in edited.said
    task.edit("one")
    assert task.perform()[:4] == second[:4]


def test_no_cache_leaves_a_record_alone_and_refresh_replaces_it(task):
    task.plant_wrong_record()
    planted = task.records()
    assert task.perform("--no-cache")[:4] == ("uncached", "no_cache", "one", None)
    assert task.records() == planted
    assert task.perform()[:3] == ("hit", None, "wrong")
    assert task.perform("--refresh")[:3] == ("miss", "refresh", "one")
    assert task.records().keys().isdisjoint(planted)
    assert task.perform()[:3] == ("hit", None, "one")


def test_a_teammate_hits_unless_told_not_to_ask(task, teammate, team):
    made = task.perform(**team)
    assert teammate.perform("--no-cache", **team)[:3] == ("uncached", "no_cache", "one")
    assert teammate.records() == {}
    assert teammate.perform(**team)[:4] == ("hit", None, "one", made.record)
    assert teammate.perform().outcome == "hit"


def test_refresh_does_not_ask_the_team(task, teammate, team):
    made = task.perform(**team)
    assert teammate.perform("--refresh", **team)[:3] == ("miss", "refresh", "one")
    assert made.record not in teammate.records()


def test_a_sampled_hit_is_checked_by_a_real_run(task):
    task.plant_wrong_record()
    caught = task.perform("--verify-rate", "1")
    assert caught[:3] == ("miss", "record_differed", "one")
    assert "warning: verify found" in caught.said
    confirmed = task.perform("--verify-rate", "1")
    assert confirmed[:4] == ("hit", None, "one", caught.record)
    assert "warning" not in confirmed.said


def test_a_sampled_team_hit_is_checked_too(task, teammate, team):
    task.plant_wrong_record()
    assert task.perform().result == "wrong"
    task.world.snapcache("push", env=team, check=True)
    caught = teammate.perform(**team, SNAPCACHE_VERIFY_RATE="1")
    assert caught[:3] == ("miss", "record_differed", "one")


@pytest.mark.parametrize("outcome", ["miss", "hit"])
def test_whatever_adds_to_the_cache_collects_it(task, teammate, team, outcome):
    if outcome == "hit":
        task.perform(**team)
    teammate.world.write({"large": noise(3 << 20)})
    filler = teammate.world.run("cp large larger").report["record"]
    teammate.world.sh("rm large larger")
    assert teammate.perform(**team, SNAPCACHE_MAX_SIZE="2M").outcome == outcome
    wait_until(lambda: filler not in teammate.records())


def _newer(task):
    (task.world.cache / "cache/v999").mkdir()


def _a_file(task):
    shutil.rmtree(task.world.cache / "cache")
    (task.world.cache / "cache").touch()


@pytest.mark.parametrize("spoil", [_newer, _a_file])
def test_an_unusable_store_does_not_stop_it(task, spoil):
    task.perform()
    spoil(task)
    seen = task.perform()
    assert seen[:4] == ("uncached", "cache_unusable", "one", None)
    assert seen.said.count("the cache can't be used") == 1


def test_a_damaged_record_is_one_miss(task):
    task.perform()
    flip_within(database_of(task.world), b"observations")
    seen = task.perform()
    assert seen[:3] == ("miss", "record_damaged", "one")
    assert seen.said.count("was damaged") == 1
    assert task.perform()[:3] == ("hit", None, "one")
