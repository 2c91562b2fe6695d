"""A run that something else has disturbed gives no record, whatever its exit code."""

import fcntl
import os
import signal
import subprocess
import time

import pytest

from support import projects
from support.tools import need
from support.world import wait_until

STAGE = "trap 'exit 0' TERM; echo $$ >pid; until [ -e ../go ]; do sleep 0.02; done"


@pytest.mark.parametrize("flags", [[], ["--no-subtasks"]], ids=["subtask", "whole"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_stage_that_is_signalled_from_outside(world, number, flags):
    world.write({"stage.sh": STAGE})
    words = ("run", *flags, "--", "sh", "-c", "sh stage.sh | cat >out; rm pid")
    with world.start(world.program, *words) as process:
        pid = wait_until(lambda: (world.work / "pid").exists() and world.read("pid").strip())
        os.kill(int(pid), number)
        said = process.communicate()[1].decode()
    assert process.returncode == 0
    assert "uncached, one of its processes was signalled from outside" in said


@pytest.mark.parametrize(
    "line",
    [
        "sleep 9 & kill -KILL $!; wait",
        "setsid sh -c 'sleep 9 & sleep 0.2; kill -KILL 0' & wait",
        "python3 -c 'import signal; signal.raise_signal(9)'",
        "python3 -c 'import os, signal; signal.pidfd_send_signal(os.pidfd_open(os.getpid()), 9)'",
    ],
)
def test_a_command_may_kill_its_own(world, line):
    result = world.run(f"({line}) 2>/dev/null; true")
    assert result.outcome == "miss", result.reason


TRY_FCNTL = (
    "python3 -c \"import fcntl; fcntl.lockf(open('lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)\""
)


@pytest.mark.parametrize(
    ("take", "attempt"), [(fcntl.flock, "flock -n lock true"), (fcntl.lockf, TRY_FCNTL)]
)
def test_a_lock_counts_as_it_is_now(world, take, attempt):
    world.write({"lock": ""})
    line = f"{attempt} 2>/dev/null && echo did || echo skipped"

    def while_held():
        with open(world.work / "lock", "a") as lock:
            take(lock, fcntl.LOCK_EX)
            result = world.run(line)
        return result.stdout, result.report["reason_code"]

    assert while_held() == (b"skipped\n", "lock_busy")
    assert [world.run(line).outcome for _ in range(2)] == ["miss", "hit"]
    assert while_held() == (b"skipped\n", "lock_busy")


def test_a_sparse_output_stays_sparse(world):
    line = "truncate -s 20M image; echo x | dd of=image bs=1 seek=5000000 conv=notrunc status=none"
    world.run(line)
    plain = (world.work / "image").read_bytes(), (world.work / "image").stat().st_blocks
    (world.work / "image").unlink()
    assert world.run(line).outcome == "hit"
    assert ((world.work / "image").read_bytes(), (world.work / "image").stat().st_blocks) == plain


@pytest.mark.parametrize("between", ["true", "rm m.py"])
def test_python_sees_each_module_that_hits_restore_within_a_second(world, between):
    world.env.pop("PYTHONDONTWRITEBYTECODE", None)
    outcomes = []
    for value in (1, 2, 1, 2, 1):
        world.write({"in": f"v = {value}\n"})
        outcomes.append(world.run("sleep 1.05; cat in >m.py").outcome)
        assert world.sh(f"python3 -c 'import m; print(m.v)'; {between}") == f"{value}\n"
    assert outcomes[2:] == ["hit"] * 3


@pytest.mark.parametrize("command", ["ruff check", "mypy n.py"])
def test_a_checker_that_trusts_its_cache_by_time(world, command):
    def write(text):
        world.write({"n.py": text})
        os.utime(world.work / "n.py", (1e9, 1e9))

    write("n = 1\n")
    world.sh(command)
    time.sleep(0.02)
    write("n = x\n")
    stale = world.run(command)
    assert (stale.returncode, stale.report["reason_code"]) == (0, "stale_cache")
    world.sh(stale.reason.rpartition("; ")[2])
    assert world.run(command).returncode == 1


def test_a_result_that_go_took_from_its_own_cache(world):
    need("go")
    test = 'package main\n\nimport "testing"\n\nfunc TestA(*testing.T) {}\n'
    world.write({**projects.GO, "a_test.go": test.replace("TestA", f"TestA{time.time_ns()}")})
    world.sh("go test ./...", stderr=subprocess.STDOUT)
    result = world.run("go test ./...")
    assert b"(cached)" in result.stdout
    assert (result.outcome, "-count=1" in result.reason) == ("uncached", True), result.reason
    assert [world.run("go test -count=1 ./...").outcome for _ in range(2)] == ["miss", "hit"]
