"""Signals, timeouts, leftovers, nesting, and other writers."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.world import need_overlay, wait_until

WAIT = "echo ready; until [ -e ../go ]; do sleep 0.02; done"


def start(world, script, *flags, **options):
    words = ("run", "--report", "../started.json", *flags, "--", "sh", "-c", script)
    process = world.start(world.program, *words, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


def end(world, process):
    (world.root / "go").touch()
    _, stderr = process.communicate(timeout=60)
    return json.loads((world.root / "started.json").read_text()), stderr


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def waiting(world):
    """`../go` is ignored, so that letting a command go on is no change of its inputs."""
    world.write({"snapcache.toml": 'ignore = ["../go"]'})
    return world


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_kills_the_command_and_looks_so(world, number):
    with start(world, "echo ready; exec sleep 60") as process:
        process.send_signal(number)
        assert process.wait(30) == -number


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_handled_signal_arrives_once_and_is_not_stored(waiting, send):
    script = f"trap 'echo caught' TERM; {WAIT}; true"
    with start(waiting, script, start_new_session=True) as process:
        send(process.pid, signal.SIGTERM)
        assert process.stdout.readline() == b"caught\n"
        (waiting.root / "go").touch()
        assert process.stdout.read() == b""
        assert end(waiting, process)[0]["reason_code"] == "interrupted"
    assert process.returncode == 0


def test_killing_snapcache_kills_the_command(world):
    with start(world, "echo $$ >pid; echo ready; exec sleep 60") as process:
        process.kill()
    wait_until(lambda: not is_alive(int(world.read("pid"))))


def test_a_closed_pipe_ends_a_run_and_a_replay(world):
    def head():
        with start(world, "echo ready; exec seq 2000000") as process:
            process.stdout.close()
            return process.wait(60), json.loads((world.root / "started.json").read_text())[
                "outcome"
            ]

    assert head() == (-signal.SIGPIPE, "uncached")
    assert world.run("echo ready; exec seq 2000000").outcome == "miss"
    assert head() == (-signal.SIGPIPE, "hit")


@pytest.mark.parametrize("flags", [(), ("--no-cache",)])
def test_a_timeout_ends_every_process(world, flags):
    script = "sh -c 'trap \"\" TERM; echo $$ >pid; exec sleep 60' & wait"
    result = world.run(script, "--timeout", "1s", *flags)
    assert (result.returncode, result.report["reason_code"]) == (124, "timed_out")
    assert not is_alive(int(world.read("pid")))


def test_a_daemon_neither_hangs_the_run_nor_breaks_after_it(world):
    daemon = "until [ -e go ]; do sleep 0.02; done; echo late; cat in >out"
    world.write({"in": "still works\n"})
    with open(world.root / "log", "wb") as log:
        result = world.run(f"({daemon}) &", stdout=log, stderr=log)
    assert result.report["reason_code"] == "leftover"
    world.write({"go": ""})
    wait_until(lambda: (world.work / "out").exists() and world.read("out") == "still works\n")
    wait_until(lambda: (world.root / "log").read_text() == "late\n")


def test_a_snapcache_inside_a_snapcache_is_observed_by_the_outer_one(world):
    script = "snapcache run -q -- cat in"
    world.write({"in": "1"})
    assert world.snapcache("run", "--", "cat", "in").stdout == b"1"
    assert [world.run(script).outcome for _ in range(2)] == ["miss", "hit"]
    world.write({"in": "2"})
    assert world.run(script).stdout == b"2"


@pytest.mark.parametrize(
    ("before", "meanwhile", "name"),
    [
        ("cat f >/dev/null", "echo 2 >f; echo 1 >f", "f"),
        ("cat f >/dev/null", "rm f", "f"),
        ("test -e new", ": >new", "new"),
        ("ls d >/dev/null", ": >d/x; rm d/x", "d"),
        ("echo built >out", "echo mine >out", "out"),
        ("echo built >t; mv t out", "echo mine >u; mv u out", "out"),
    ],
)
def test_a_change_by_someone_else_is_not_stored(waiting, before, meanwhile, name):
    waiting.sh("echo 1 >f; mkdir d")
    with start(waiting, f"{before}; {WAIT}") as process:
        waiting.sh(meanwhile)
        report, _ = end(waiting, process)
    assert report["reason_code"] == "changed_during_run"
    assert report["reason"].startswith(f"{name} was changed")


def test_two_runs_at_once_record_only_their_own_changes(waiting):
    with start(waiting, f"echo a >a; {WAIT}") as process:
        assert waiting.run("echo b >b").outcome == "miss"
        assert end(waiting, process)[0]["outcome"] == "miss"
    waiting.sh("rm a b")
    assert waiting.run(f"echo a >a; {WAIT}").outcome == "hit"
    assert sorted(os.listdir(waiting.work)) == ["a", "snapcache.toml"]


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_write_back_keeps_both_versions_of_a_conflict(world, backend):
    need_overlay()
    world.sh("echo 0 >f; echo 0 >removed; mkdir d; echo 0 >d/old")
    wait = WAIT.replace("..", str(world.root))
    script = f"echo theirs >f; echo calm >g; rm -r removed d; {wait}"
    with start(world, script, "--backend", backend) as process:
        world.sh("echo mine >f; echo mine >removed; echo mine >d/new")
        report, stderr = end(world, process)
    assert (process.returncode, report["outcome"]) == (125, "uncached")
    assert b"snapcache-conflict" in stderr
    assert [world.read(name) for name in ("f", "removed", "d/new")] == ["mine\n"] * 3
    assert (world.read("f.snapcache-conflict"), world.read("g")) == ("theirs\n", "calm\n")
    assert not (world.work / "d/old").exists()


def test_a_signal_to_a_stranger_is_not_stored(world):
    with subprocess.Popen(["sleep", "60"]) as stranger:
        assert world.run(f"kill {stranger.pid}").report["reason_code"] == "outside_effect"


def test_a_parent_that_ignores_its_children(world):
    ignore = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # noqa: E731
    assert world.run("echo hi", preexec_fn=ignore).outcome == "miss"


def test_write_back_spares_a_folder_that_was_moved_into_place(world):
    need_overlay()
    world.sh("mkdir ../mine; echo mine >../mine/f")
    with start(world, f"mkdir d; echo theirs >d/f; {WAIT}", "--backend", "overlay") as process:
        world.sh("mv ../mine d")
        end(world, process)
    assert (process.returncode, world.read("d/f")) == (125, "mine\n")


def test_parallel_writes_in_an_overlay_are_not_taken_for_someone_elses(world):
    """Copying up two subfolders at once can leave their parent with a new mtime."""
    need_overlay()
    world.write({f"{outer}/{inner}/keep": "" for outer in range(100) for inner in range(6)})
    code = (
        "import glob; from concurrent.futures import ThreadPoolExecutor;"
        "list(ThreadPoolExecutor(6).map(lambda d: open(d + '/new', 'w').close(), glob.glob('*/*')))"
    )
    for _ in range(3):
        words = ("--ephemeral", "--refresh", "--", sys.executable, "-Sc", code)
        result = world.reported("run", *words)
        assert result.outcome == "miss", result.reason
