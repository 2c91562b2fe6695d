"""A remote whose objects grow old and go. `clouds/test_ninety_days.py` plays a whole quarter."""

import os

import pytest

from support.servers import stored
from support.stores import noise
from support.subtasks import SETTINGS, script

FILES = {"in.txt": "one\n", "data/big": noise(200_000)}
BUILD = "cp data/big big.out; cp in.txt in.out"
STEPS = "./step data/big; ./step in.txt"


def let_days_pass(folder, days):
    """Under a rule of 30 days."""
    for path in stored(folder):
        written = path.stat().st_mtime - days * 24 * 3600
        os.utime(path, (written, written))
        if folder.stat().st_mtime - written > 29.5 * 24 * 3600:
            path.unlink()


def with_steps(world):
    world.write({"snapcache.toml": SETTINGS})
    world.sh(script("step", "cp $1 $1.out"))
    return world


def test_an_entry_does_not_die_with_an_old_pack(machine, folder):
    ci = machine(folder, write=True, files=FILES)
    ci.run(BUILD)
    let_days_pass(folder, 8)
    ci.sh("rm *.out; echo two >in.txt")
    ci.run(BUILD)
    let_days_pass(folder, 23)
    assert machine(folder, files=FILES | {"in.txt": "two\n"}).run(BUILD).outcome == "hit"


def test_a_push_renews_an_old_snapshot(machine, folder):
    here = machine(folder, files=FILES)
    here.snapcache("snapshot", "save", "data", "data", check=True)
    for days, moved in [(6, ["data"]), (2, []), (23, ["data"])]:
        assert here.json("push", "--snapshot", "data")["snapshots"] == moved
        let_days_pass(folder, days)
    assert machine(folder).json("pull", "--snapshot", "data")["snapshots"] == ["data"]


def test_a_broken_batch_keeps_no_newer_one_back(machine, folder):
    ci = with_steps(machine(folder, write=True, files=FILES))
    ci.run(STEPS)
    for pack in stored(folder, "packs"):
        pack.unlink()
    ci.write({"in.txt": "two\n"})
    ci.run(STEPS)
    report = with_steps(machine(folder, files=FILES | {"in.txt": "three\n"})).run(STEPS).report
    assert (report["subtasks"]["hit"], report["warning"]) == (1, None)


@pytest.mark.parametrize("by_hand", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_batch_that_is_gone_is_sent_again(machine, folder, by_hand):
    ci = with_steps(machine(folder, write=True, files=FILES))
    failing = f"{STEPS}; false"
    ci.run(failing)
    if by_hand:
        assert ci.run(failing).report["subtasks"]["hit"] == 2
        assert ci.json("push")["records"] == []
    let_days_pass(folder, 30)
    if by_hand:
        assert len(ci.json("push")["records"]) == 2
    else:
        assert ci.run(failing).report["subtasks"]["hit"] == 2
    assert with_steps(machine(folder, files=FILES)).run(failing).report["subtasks"]["hit"] == 2
