"""A snapshot of a linked worktree holds a `.git` file that leads to the real repository."""

import pytest

from snapcache.forks.named.fork import NamedFork
from snapcache.places import Places
from support.repositories import STATE, assert_sound, prepare

COMMIT = "echo x >>a; git commit -qam x"


@pytest.mark.parametrize("layout", ["linked", pytest.param("bare", marks=pytest.mark.slow)])
def test_a_copy_leaves_the_repository_alone(world, layout):
    prepare(world, layout, "copy")
    world.snapcache("snapshot", "save", "s", ".", check=True)
    before = world.sh(STATE)
    ran = world.fork(f"{COMMIT}; git log --format=%s", "--from", "s", check=True)
    assert ran.stdout == b"x\nfirst\n"
    assert world.sh(STATE) == before
    assert_sound(world)


def test_a_named_copy_keeps_its_commits(world):
    prepare(world, "linked", "copy")
    world.snapcache("snapshot", "save", "s", ".", check=True)
    before = world.sh(STATE)
    world.fork(COMMIT, "--from", "s", "--name", "n", check=True)
    assert world.snapcache("forks", "diff", "n", check=True).stdout == b"M a\n"
    with NamedFork(Places({b"SNAPCACHE_DIR": bytes(world.cache)}), "n") as fork:
        fork.clone("twin")
    world.inside("git commit -q --allow-empty -m y")
    assert world.inside("git log --format=%s") == "y\nx\nfirst\n"
    world.snapcache("forks", "rm", "n", check=True)
    assert world.inside("git log --format=%s; git status -s", "twin") == "x\nfirst\n"
    assert world.snapcache("forks", "diff", "twin", check=True).stdout == b"M a\n"
    world.snapcache("forks", "commit", "twin", "later", check=True)
    world.snapcache("snapshot", "restore", "later", "../later", check=True)
    assert world.sh("cat ../later/.git") == world.sh("cat .git")
    assert world.sh(STATE) == before
