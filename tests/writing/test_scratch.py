"""Scratch space that changes under a command, and trees that are too deep for recursion."""

import os

import pytest

from snapcache_store.files import remove_tree
from support.world import tree_of

WRITING = [
    ["fork", "--write-back", "--backend", "copy"],
    ["fork", "--write-back", "--backend", "overlay"],
    ["run", "--backend", "copy"],
    ["run", "--backend", "overlay"],
]
CLEANER = "find ../cache -type f -mtime +30 -delete"


@pytest.fixture
def aged(world):
    world.write({"src/main.c": "precious\n", "photos/1": "photo\n"})
    world.sh("touch -d '90 days ago' src/main.c photos/1")
    return world


@pytest.mark.parametrize("words", WRITING, ids=" ".join)
@pytest.mark.parametrize("cleaner", [CLEANER, "rm -rf ../cache"])
def test_a_cleaner_fails_the_command_and_costs_no_file(aged, during, words, cleaner):
    before = tree_of(aged.work)
    with during(words, "mv photos pictures") as result:
        aged.sh(f"chmod -R u+rwX ../cache/data/v1/forks/*/work 2>/dev/null; {cleaner}")
    assert (result.returncode, tree_of(aged.work)) == (125, before)
    assert "something else removed files" in result.stderr
    aged.snapcache(*words, "--", "mv", "photos", "pictures", check=True)
    assert aged.read("pictures/1") == "photo\n"


@pytest.mark.parametrize("flags", [["--disk"], ["--backend", "copy"]])
def test_a_cleaner_also_fails_a_fork_that_writes_nothing_back(aged, during, flags):
    with during(["fork", *flags], "mv photos pictures") as result:
        aged.sh(CLEANER)
    assert (result.returncode, "something else removed files" in result.stderr) == (125, True)


def test_clearing_the_cache_does_not_reach_what_is_to_be_written_back(aged, during):
    with during(["run", "--backend", "overlay"], "echo result > out") as result:
        aged.sh("rm -r ../cache/cache")
    assert (result.returncode, aged.read("out")) == (0, "result\n")


def test_a_traced_copy_deletes_only_what_the_command_was_seen_to_delete(aged):
    script = f"echo ready; until [ -e {aged.root}/done ]; do sleep 0.05; done"
    words = ("run", "--backend", "copy", "--", "sh", "-c", script)
    with aged.start(aged.program, *words) as process:
        process.stdout.readline()
        aged.sh("find ../cache -name main.c -delete; touch ../done")
        said = process.communicate()[1]
    assert (process.returncode, b"something else removed files" in said) == (125, True)
    assert aged.read("src/main.c") == "precious\n"


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_a_named_fork_that_was_cleaned_is_not_applied(aged, backend):
    words = ("fork", "--name=f", "--backend", backend, "--", "mv", "photos", "pictures")
    aged.snapcache(*words, check=True)
    before = tree_of(aged.work)
    aged.sh(
        "find ../cache/data/v1/forks -name work -perm 0 -prune -o -type f -mtime +30 -exec rm {} +"
    )
    result = aged.snapcache("forks", "apply", "f")
    assert (result.returncode, tree_of(aged.work)) == (125, before)
    assert b"snapcache forks rm" in result.stderr
    aged.snapcache("forks", "rm", "f", check=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_a_deep_tree_is_shown_applied_and_deleted(world, backend):
    deep = "d/" * 1100 + "f"
    fork = ("fork", "--untraced", "--name=f", "--backend", backend, "--", "sh", "-c")
    try:
        world.snapcache(*fork, f"mkdir -p {deep[:-1]}; echo x > {deep}", check=True)
        assert world.json("forks diff", "f") == [{"change": "added", "path": deep}]
        world.snapcache("forks", "apply", "f", check=True)
        assert world.read(deep) == "x\n"
        world.snapcache(*fork, "rm -r d", check=True)
        world.snapcache("forks", "apply", "f", check=True)
        assert os.listdir(world.work) == []
    finally:
        for folder in (world.work, world.cache):
            remove_tree(bytes(folder))


def test_a_tree_beyond_the_longest_path_is_removed_with_few_descriptors(unprivileged_world):
    world = unprivileged_world
    dig = "for (1..2500) { mkdir 'dd'; chdir 'dd'; chmod 0500, '..' if $_ > 1 }"
    world.snapcache("fork", "--untraced", "--name=f", "--", "perl", "-e", dig, check=True)
    result = world.snapcache("forks", "apply", "f")
    assert (result.returncode, b"File name too long" in result.stderr) == (125, True)
    world.sh("ulimit -n 40; snapcache forks rm f")
    assert list(world.cache.glob("data/*/forks/*")) == []
