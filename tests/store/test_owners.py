"""Root's work in a user's store, as under `sudo -E`, leaves it that user's."""

import os

import pytest

from support.stores import database_of, flip, noise
from support.world import need_overlay

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it takes two users")
SETUP = "mkdir node_modules; echo x > node_modules/file; ln -s file node_modules/link"


@pytest.fixture
def user(unprivileged_world):
    unprivileged_world.write({"large": noise(300_000), "small": "text"})
    return unprivileged_world


def as_root(world, *words):
    return world.snapcache(*words, user=0, group=0, check=True)


def files_of_root(world):
    return [path for path in world.cache.rglob("*") if path.lstat().st_uid == 0]


def test_gc(user):
    user.sh("snapcache snapshot save base; echo more >> large; snapcache snapshot save old")
    user.snapcache("snapshot", "rm", "old", check=True)
    before = database_of(user, "data").stat().st_ino
    as_root(user, "gc")
    assert database_of(user, "data").stat().st_ino != before
    assert files_of_root(user) == []
    assert [one["name"] for one in user.json("snapshot list")] == ["base"]
    assert [user.run("cat small").outcome for _ in range(2)] == ["miss", "hit"]


def test_a_repair(user):
    user.snapcache("snapshot", "save", "base", check=True)
    flip(database_of(user, "data"), 16)
    as_root(user, "fsck", "--repair")
    assert files_of_root(user) == []
    user.sh("snapcache snapshot restore base ../copy; diff -r . ../copy")


def test_runs_snapshots_and_forks(user):
    need_overlay()
    as_root(user, "run", "--", "cat", "large")
    as_root(user, "snapshot", "save", "base")
    edits = "mkdir new; echo x > new/file; ln -s file new/link; rm small"
    as_root(user, "fork", "--name", "one", "--setup", SETUP, "--", "sh", "-c", edits)
    assert files_of_root(user) == []
    edits = "rm new/link node_modules/link; echo y >> new/file; echo z > small"
    user.snapcache("fork", "--name", "one", "--", "sh", "-ec", edits, check=True)
    user.sh("snapcache forks rm one && snapcache snapshot rm base")
    assert user.json("gc", "--max-size", "0")["removed"]["layers"] == 1


def test_a_fork_that_stays_roots_hinders_nobody(user):
    user.snapcache("snapshot", "save", "base", check=True)
    (user.cache / "data/v1/forks").mkdir(exist_ok=True)
    user.give_to_user()
    (user.cache / "data/v1/forks/unwritten-0123abcd").mkdir(0o700)
    user.sh("snapcache forks list && snapcache fsck && snapcache fork --write-back -- touch new")
    assert user.json("gc")["warnings"] == []
    assert (user.work / "new").exists()


def test_nothing_is_given_away_through_a_link(user):
    need_overlay()
    user.snapcache("fork", "--name", "one", "--", "true", check=True)
    (outside := user.root / "outside").mkdir()
    (outside / "file").touch()
    upper = user.cache / "data/v1/forks/one/upper"
    (upper / "soft").symlink_to(outside)
    (upper / "hard").hardlink_to(outside / "file")
    as_root(user, "fork", "--name", "one", "--", "true")
    assert [path.stat().st_uid for path in (outside, outside / "file")] == [0, 0]


def test_a_store_that_root_has_taken_names_the_remedy(user):
    user.snapcache("snapshot", "save", "base", check=True)
    os.chown(database_of(user, "data"), 0, 0)
    refused = user.snapcache("snapshot", "list")
    assert refused.returncode == 125
    assert b"belongs to root" in user.snapcache("doctor").stdout
    remedy = refused.stderr.decode().split("`sudo ")[1].split("`")[0]
    user.sh(remedy, user=0, group=0)
    assert [one["name"] for one in user.json("snapshot list")] == ["base"]
