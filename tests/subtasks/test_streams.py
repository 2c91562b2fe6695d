"""A subtask's log goes where its descriptors lead, and no other use of them is replayed."""

import os
import pty

import pytest

from support.subtasks import SETTINGS, Build, script

SAY = "cat $1; echo warning >&2; echo last >/dev/stderr"


@pytest.mark.parametrize(
    "line",
    [
        "./step a",
        "./step a 2>&1 | rev",
        'echo "[$(./step a)]"',
        "./step a >file",
        "./step a >/dev/null",
        "{ echo 0; ./step a; echo 1; } >>file",
        "./step big | cksum",
        "./step big >file",
    ],
)
def test_a_log_is_replayed_wherever_it_goes(world, line):
    build = Build(world, step=SAY)
    build.again(line, "echo a >a; seq 100000 >big")
    assert build.again(line, "rm -f file") == 1


def test_joined_outputs_do_not_serve_separate_ones(world):
    build = Build(world, step="cat a; echo warning >&2")
    build.again("./step 2>&1 | cat", "echo a >a")
    assert build.again("./step | cat") == 0
    build.again("./step >file 2>&1")
    assert build.again("./step >file 2>&1") == 1


def test_writes_through_copies_and_threads_are_in_the_log(anywhere):
    program = (
        "import os, threading; copy = os.dup(1); os.dup2(2, 40)\n"
        "thread = threading.Thread(target=lambda: os.writev(copy, [b'one ', b'two']))\n"
        "thread.start(); thread.join(); os.write(40, b'three')"
    )
    build = Build(*anywhere)
    build.do(script("step", program, "/usr/bin/python3"))
    build.again("./step")
    assert build.again("./step") == 1
    assert (build.last.stdout[-7:], build.last.stderr) == (b"one two", b"three")


def test_a_reader_that_leaves_ends_a_replay_as_it_ends_the_program(world):
    build = Build(world, step="exec seq 200000")
    build.again("./step | wc -l")
    build.again("{ ./step; echo $? >status; } | head -1")


@pytest.mark.parametrize(
    ("step", "line", "reason"),
    [
        ("rev", "cat a | ./step", "standard input"),
        ("rev", "./step <a", "standard input"),
        ("rev /dev/stdin", "./step <a", "standard input"),
        ("exec 5<&0 <&-; rev <&5", "cat a | ./step", "standard input"),
        ("cat a >&3", "./step 3>side", "descriptor 3"),
        ("cat a; wc -c <file", "./step >file", "which it uses"),
        ("cat a >/dev/stdout", "./step >file", "standard output"),
        ("head -c 17000000 /dev/zero", "./step | cksum", "longer than 16 MiB"),
    ],
)
def test_any_other_use_of_a_descriptor_is_never_replayed(world, step, line, reason):
    build = Build(world, step=step)
    for text in ("one", "one", "two"):
        assert build.again(line, f"echo {text} >a") == 0
        assert reason in build.reasons()[0]


def test_descriptors_that_it_did_not_use_are_not_in_its_key(world):
    build = Build(world, step="cat a")
    build.again("./step", "echo a >a")
    assert build.again("echo x | ./step") == build.again("./step 7>side <a") == 1


@pytest.mark.parametrize(
    ("step", "other"),
    [
        ("rev", "cat a | ./step"),
        ("[ -p /dev/stdin ] && echo pipe; :", "cat a | ./step"),
        ("stat -c %F -", "cat a | ./step"),
        ("{ echo x >&3; } 2>/dev/null; :", "./step 3>side"),
    ],
)
def test_what_it_asked_about_is_in_its_key(world, step, other):
    build = Build(world, step=step)
    build.again("./step", "echo abc >a")
    assert build.again("./step") == 1
    assert build.again(other) == 0


def test_a_terminal_has_records_of_its_own(world):
    world.write({"snapcache.toml": SETTINGS})
    world.sh(script("step", "[ -t 1 ] && echo terminal || echo pipe"))

    def on_terminal(line):
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as screen:
            result = world.run(line, stdout=theirs)
            os.close(theirs)
            return screen.read(100), result.report["subtasks"]["hit"]

    assert world.run("./step; :").stdout == b"pipe\n"
    assert on_terminal("./step; :") == (b"terminal\r\n", 0)
    assert on_terminal("./step; true") == (b"terminal\r\n", 1)
