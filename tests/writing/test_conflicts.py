"""Conflicts are decided by content, against what the fork began with."""

import os

import pytest

from support.wasm import FIXTURES, compile_c, step_words
from support.world import tree_of, wait_until

BACKENDS = pytest.mark.parametrize("backend", ["overlay", "copy"])
CONFLICT = ".snapcache-conflict"
# A file of each name: what the fork does, what the host does later, and what is left.
CALM = {
    "touched": ("touch @", "echo host >@", "host\n"),
    "touched-and-deleted": ("touch @", "rm @", None),
    "opened": (": >>@", "echo host >@", "host\n"),
    "undone": ("echo fork >@; echo old >@", "echo host >@", "host\n"),
    "edited-and-touched": ("echo fork >@", "touch @", "fork\n"),
    "deleted-and-touched": ("rm @", "touch @", None),
    "rewritten-alike": ("echo fork >@", "cp @ t; mv t @", "fork\n"),
    "deleted-twice": ("rm @", "rm @", None),
    "edited-alike": ("echo both >@", "echo both >@", "both\n"),
}
CONTESTED = {
    "host-deleted": ("echo fork >@", "rm @", None),
    "replaced-and-deleted": ("sed -i s/old/fork/ @", "rm @", None),
    "same-size-and-time": ("echo fork >@", "cp -p @ t; echo new >@; touch -r t @; rm t", "new\n"),
}


def play(world, backend, cases):
    def script(side):
        return "; ".join(case[side].replace("@", name) for name, case in cases.items())

    world.write(dict.fromkeys(cases, "old\n"))
    world.snapcache(
        "fork", "--name=f", "--backend", backend, "--", "sh", "-c", script(0), check=True
    )
    world.sh(script(1))
    return world.snapcache("forks", "apply", "f").returncode


def texts(world):
    return {path: found[1].decode() for path, found in tree_of(world.work).items() if found[2]}


@BACKENDS
def test_what_only_one_side_has_changed_is_no_conflict(world, backend):
    assert play(world, backend, CALM) == 0
    assert texts(world) == {name: case[2] for name, case in CALM.items() if case[2]}


@BACKENDS
def test_a_deletion_or_a_hidden_edit_on_the_host_is_a_conflict(world, backend):
    assert play(world, backend, CONTESTED) == 125
    ours = {name: case[2] for name, case in CONTESTED.items() if case[2]}
    assert texts(world) == ours | {name + CONFLICT: "fork\n" for name in CONTESTED}
    world.sh(f'for f in *{CONFLICT}; do mv "$f" "${{f%{CONFLICT}}}"; done')
    world.snapcache("forks", "apply", "f", check=True)


@BACKENDS
def test_a_folder_that_the_host_removed_comes_back_only_for_real_changes(world, backend):
    world.write({"idle/a": "a\n", "busy/a": "a\n", "busy/b": "b\n"})
    script = "touch idle/a busy/b; echo fork > busy/a; echo new > busy/new"
    world.snapcache("fork", "--name=f", "--backend", backend, "--", "sh", "-c", script, check=True)
    world.sh("rm -r idle busy")
    assert world.snapcache("forks", "apply", "f").returncode == 125
    assert sorted(tree_of(world.work)) == ["busy", "busy/a" + CONFLICT, "busy/new"]


@BACKENDS
def test_a_touch_and_a_mode_arrive_and_the_hosts_own_mode_stays(world, backend):
    world.write({"d/a": "a\n", "e/a": "a\n"})
    script = "touch -d @1000 d/a; chmod 700 e; chmod 750 e/a"
    world.snapcache("fork", "--name=f", "--backend", backend, "--", "sh", "-c", script, check=True)
    world.sh("chmod 711 d")
    world.snapcache("forks", "apply", "f", check=True)
    assert world.sh("stat -c %a d e e/a; stat -c %Y d/a").split() == ["711", "700", "750", "1000"]


@BACKENDS
@pytest.mark.parametrize("verb", [["fork", "--write-back"], ["run"]])
def test_a_deletion_during_the_command_is_a_conflict(world, during, backend, verb):
    world.write({"a": "old\n"})
    with during([*verb, "--backend", backend], "echo fork >> a; echo new > b") as result:
        world.sh("rm a")
    assert (result.returncode, texts(world)) == (125, {"a" + CONFLICT: "old\nfork\n", "b": "new\n"})
    assert world.json("forks list") == []


def test_a_copy_knows_a_touch_during_the_command(world, during):
    world.write({"a": "old\n", "b": "old\n"})
    with during(["fork", "--write-back", "--backend=copy"], "touch a; echo fork > b") as result:
        world.sh("echo host > a; touch b")
    assert (result.returncode, texts(world)) == (0, {"a": "host\n", "b": "fork\n"})


def test_a_file_that_is_written_in_place_and_then_linked(world):
    world.sh("echo a > a; ln a ../outside")
    world.run("echo more >> a; ln a b", "--backend", "overlay", check=True)
    assert world.read("../outside") == "a\nmore\n"
    assert os.path.samefile(world.work / "a", world.work / "b")


def test_a_guest_overwrites_no_edit_that_was_made_while_it_ran(world):
    module = compile_c(FIXTURES / "steps.c", world.root)
    world.write({"out/a": "old"})
    # More than a pipe holds, so that it waits for us.
    steps = step_words("write out/a guest", "write out/b guest", *["read big"] * 2000)
    world.write({"big": "x" * 100_000})
    argv = (world.program, "wasm", "--in", ".", "--out", ".", module, "--", *steps)
    with world.start(*argv) as process:
        wait_until(lambda: process.stdout.read(1))
        world.write({"out/a": "host"})
        said = process.communicate()[1]
    assert (process.returncode, b"has changed" in said) == (125, True)
    assert (world.read("out/a"), os.listdir(world.work / "out")) == ("host", ["a"])
    world.call(*argv, check=True)
    assert world.read("out/a") == "guest"
