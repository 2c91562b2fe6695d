"""A dead worker, a stopped command and a damaged cache leave no hang and no wrong record."""

import os
import signal
from pathlib import Path

import pytest

from snapcache.records.key import RECORDS
from support.faults import places_of
from support.subtasks import SETTINGS, script
from support.world import wait_until

WAITING = "echo half >out; echo $$ >../pid; until [ -e ../go ]; do sleep 0.05; done; echo all >out"


@pytest.fixture
def waiting(world):
    """Starts a command whose second subtask waits. Gives snapcache's process, and that one's id."""
    world.write({"snapcache.toml": SETTINGS})
    world.sh(f"{script('other', 'echo done')}; {script('step', WAITING)}")
    started = []

    def start(*flags):
        argv = (world.program, "run", *flags, "--", "sh", "-c", "./other; ./step; exit $?")
        started.append(world.start(*argv, start_new_session=True))
        pid = world.root / "pid"
        return started[-1], int(wait_until(lambda: pid.exists() and pid.read_text()))

    yield start
    (world.root / "go").touch()
    for process in started:
        process.communicate(timeout=60)


def field(pid, name):
    try:
        return Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:\t")[1].split()[0]
    except OSError:
        return None


def records(world):
    with places_of(world).open_cache() as store:
        return len(store.refs.last_uses(RECORDS))


def test_a_worker_that_dies_fails_the_subtask_and_stores_nothing_of_it(world, waiting):
    process, pid = waiting()
    os.kill(int(field(pid, "TracerPid")), signal.SIGKILL)
    assert process.wait(60) == 128 + signal.SIGKILL
    assert records(world) == 1


def test_ctrl_c_keeps_the_subtasks_that_were_whole(world, waiting):
    process, pid = waiting()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    wait_until(lambda: field(pid, "State") in (None, "Z"))
    assert world.run("./other; :").report["subtasks"]["hit"] == records(world) - 1 == 1


def test_a_timeout_ends_a_subtask(world, waiting):
    process, pid = waiting("--timeout", "3s")
    assert process.wait(60) == 124
    assert field(pid, "State") in (None, "Z")


def test_a_subtask_can_be_stopped_and_continued(world, waiting):
    process, pid = waiting()
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: field(pid, "State") in "tT")
    (world.root / "go").touch()
    os.kill(pid, signal.SIGCONT)
    assert process.wait(60) == 0
    assert world.read("out") == "all\n"


def test_a_daemon_of_a_subtask_works_on_after_the_command(world):
    world.write({"snapcache.toml": SETTINGS})
    world.sh(script("step", f"({WAITING}) >/dev/null 2>&1 &"))
    assert world.run("./step; :").report["reason_code"] == "leftover"
    (world.root / "go").touch()
    wait_until(lambda: world.read("out") == "all\n")


def test_programs_that_are_killed_at_their_start_hang_nothing(world):
    world.write({"snapcache.toml": SETTINGS})
    kill = "./step & sleep 0.00$((n % 10)); kill -9 $!; wait $!; echo $?"
    delays = f"for n in $(seq 0 40); do {kill}; done"
    world.sh(script("step", "exec sleep 30"))
    assert world.run(delays).stdout == b"137\n" * 41


def test_a_subtask_runs_if_its_record_is_damaged(world):
    world.write({"snapcache.toml": SETTINGS})
    world.sh(script("step", "head -c 300000 /dev/urandom >out"))
    world.run("./step; echo 1")
    blobs = [path for path in world.cache.rglob("blobs/**/*") if path.is_file()]
    assert blobs
    for path in blobs:
        path.chmod(0o600)
        path.write_bytes(b"damaged")
    world.sh("rm out")
    result = world.run("./step; echo 2", check=True)
    assert result.report["subtasks"] == {"hit": 0, "miss": 1, "uncached": 0}
    assert (world.work / "out").stat().st_size == 300000
