"""An unpacked layer that something has altered is noticed, and unpacked again."""

import os
import subprocess

import pytest

from support.faults import problems_in
from support.stores import content_of, database_of, flip_within
from support.world import tree_of

SHOW = "cat node_modules/dep/index; ls node_modules/dep; stat -c %a node_modules/dep/index"
# Far more paths than one sample holds.
LARGE = "mkdir -p node_modules/dep; cd node_modules/dep; seq 600 | xargs touch; echo 1 > index"


def in_layer(project, path="node_modules/dep/index"):
    [layer] = [one for one in (project.cache / "cache/v1/layers").glob("*/") if not one.suffix]
    return layer / path


def decay(path):
    """Alters the first byte, and leaves the size and the mtime."""
    before = path.stat()
    path.write_bytes(b"X" + path.read_bytes()[1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("harm", ["echo 2 > index", "rm index", "touch more", "chmod 700 index"])
def test_a_fork_notices_and_mends(project, harm):
    expected = project.fork(SHOW).text
    project.sh(harm, cwd=in_layer(project).parent)
    result = project.fork(SHOW)
    assert (result.outcome, result.text) == ("hit", expected)
    assert b"has been mended" in result.stderr
    assert problems_in(project) == []


def test_materialize_reads_every_byte(project):
    project.fork("true")
    decay(in_layer(project))
    assert project.fork("", "--materialize").outcome == "hit"
    assert project.read("node_modules/dep/index") == "1\n"


def test_materialize_installs_again_if_the_blob_is_damaged_too(project):
    project.write({"lock": "a telling text"})
    project.fork("true")
    decay(in_layer(project))
    flip_within(database_of(project), b"a telling text")
    assert project.fork("", "--materialize").outcome == "miss"
    assert project.read("node_modules/dep/index") == "a telling text"


def test_materialize_from_a_read_only_cache(unprivileged_project):
    project = unprivileged_project
    project.fork("true")
    decay(in_layer(project))
    project.sh('find "$SNAPCACHE_DIR" -mindepth 1 -maxdepth 3 | xargs chmod a-w')
    assert project.fork("", "--materialize").outcome == "hit"
    assert project.read("node_modules/dep/index") == "1\n"


def test_a_later_step_is_never_built_on_damage(project):
    project.fork("true")
    decay(in_layer(project))
    steps = (project.setup, "cp node_modules/dep/index node_modules/built")
    assert project.fork("cat node_modules/built", setup=steps).text == "1\n"


def test_neither_a_named_fork_nor_its_commit_keeps_damage(project):
    project.fork("true")
    decay(in_layer(project))
    assert project.fork("cat node_modules/dep/index", "--name", "one").text == "1\n"
    decay(in_layer(project))
    project.snapcache("forks", "commit", "one", "saved", check=True)
    assert content_of(project, "saved")["node_modules/dep/index"][1] == b"1\n"


def test_a_fork_from_a_snapshot_is_mended_from_the_data_store(project):
    project.snapcache("snapshot", "save", "base", check=True)
    project.fork("true", "--from", "base", setup=())
    in_layer(project, "src/a").unlink()
    assert project.fork("cat src/a", "--from", "base", setup=()).text == "a\n"


@pytest.mark.parametrize("occasion", ["a failure", "gc", "a copy"])
def test_what_a_sample_misses_in_a_large_layer_is_found_soon(project, occasion):
    check, flags = "grep 1 node_modules/dep/index", ("--backend", "copy") * (occasion == "a copy")
    project.fork("true", *flags, setup=(LARGE,))
    in_layer(project).write_text("2\n")
    if occasion == "gc":
        project.snapcache("gc", check=True)
    elif occasion == "a failure":
        assert b"layer" in project.fork(check, setup=(LARGE,)).stderr
    assert project.fork(check, *flags, setup=(LARGE,)).text == "1\n"


def test_mending_leaves_a_running_fork_its_files(project):
    project.fork("true")
    expected = tree_of(in_layer(project, "."))
    words = ("fork", "--setup", project.setup, "--", "sh", "-c", "echo; read _; cat */dep/index")
    with project.start(project.program, *words, stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        in_layer(project, "stray").touch()
        assert b"has been mended" in project.fork("true").stderr
        project.snapcache("gc", check=True)
        assert running.communicate(b"\n")[0] == b"1\n"
    project.snapcache("gc", check=True)
    assert tree_of(in_layer(project, ".")) == expected
    assert not list((project.cache / "cache/v1/layers").glob("*.partial"))
