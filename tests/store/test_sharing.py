"""Many processes on one cache."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from support.faults import problems_in
from support.stores import noise
from support.world import need_overlay

BUILD = "cat input input > out; echo $0"
SETUP = "mkdir -p node_modules && cat input > node_modules/copy"


def finish(processes):
    """Each must succeed with no warning. Returns their outputs."""
    results = [(process.communicate(timeout=300), process.returncode) for process in processes]
    for (_, stderr), code in results:
        assert code == 0, stderr
        assert re.fullmatch(rb"(snapcache: (hit|miss|waiting for another fork).*\n)*", stderr), (
            stderr
        )
    return [stdout for (stdout, _), _ in results]


def test_32_processes_run_fork_and_collect_on_a_new_cache(world):
    need_overlay()
    content = {number: noise(300_000, number % 3) for number in range(32)}
    world.write({f"{number}/input": data for number, data in content.items()})
    processes = []
    for number in content:
        words = (
            ("run", "--", "sh", "-c", BUILD, "built"),
            ("gc", "--max-size", "0" if number % 8 == 1 else "1M"),
            ("fork", "--setup", SETUP, "--", "cat", "node_modules/copy"),
            ("run", "--backend", "overlay", "--", "sh", "-c", BUILD, "built"),
        )[number % 4]
        processes.append(world.start(world.program, *words, cwd=str(number)))
    for number, output in enumerate(finish(processes)):
        if number % 4 == 2:
            assert output == content[number]
        elif number % 4 != 1:
            assert output == b"built\n"
            assert (world.work / f"{number}/out").read_bytes() == content[number] * 2
    assert problems_in(world) == []


# snapcache itself, but a shell line gets its turn each time that a fork closes a store.
INTERRUPTED = """
import subprocess, sys
from snapcache.__main__ import main
from snapcache.forks.fork import Fork
from snapcache_store.store import Store
line, close, run = sys.argv.pop(1), Store.close, Fork.run
def close_and_yield(store):
    close(store)
    subprocess.run(line, shell=True, capture_output=True, check=True)
def run_interrupted(fork):
    Store.close = close_and_yield
    return run(fork)
Fork.run = run_interrupted
main()
"""
EVICT = "snapcache gc --max-size 0"


def fork_interrupted(world, line, *words):
    return world.call(sys.executable, "-c", INTERRUPTED, line, "fork", *words, check=True)


@pytest.mark.parametrize("outcome", ["miss", "hit"])
def test_gc_may_come_between_any_two_uses_of_the_cache_by_a_fork(world, outcome):
    need_overlay()
    world.write({"input": "content"})
    words = ("--setup", SETUP, "--", "cat", "node_modules/copy")
    if outcome == "hit":
        world.snapcache("fork", *words, check=True)
        shutil.rmtree(*world.cache.glob("cache/*/layers"))
    result = fork_interrupted(world, EVICT, *words)
    assert result.stdout == b"content"
    assert result.stderr.startswith(f"snapcache: {outcome},".encode())


def test_a_snapshot_may_be_removed_while_a_named_fork_is_made_from_it(world):
    need_overlay()
    world.write({"input": "content"})
    world.snapcache("snapshot", "save", "base", check=True)
    line = f"if snapcache snapshot rm base; then {EVICT}; fi"
    fork_interrupted(world, line, "--from", "base", "--name", "a", "--", "true")
    shutil.rmtree(world.cache / "cache")
    assert world.snapcache("fork", "--name", "a", "--", "cat", "input").stdout == b"content"


def test_gc_leaves_a_mounted_fork_whole(world):
    need_overlay()
    world.write({"input": "content"})
    script = "echo started; read line; cat node_modules/copy"
    words = ("fork", "-q", "--setup", SETUP, "--", "sh", "-c", script)
    with world.start(world.program, *words, stdin=-1) as fork:
        assert fork.stdout.readline() == b"started\n"
        assert world.json("gc", "--max-size", "0")["removed"]["layers"] == 0
        assert fork.communicate(b"go on\n")[0] == b"content"
    assert world.json("gc", "--max-size", "0")["removed"]["layers"] == 1


WRITER = """
import os, sys
from snapcache.places import Places
from snapcache_store.refs import Ref
with Places(os.environb).open_cache() as store:
    print(os.getpid(), flush=True)
    sys.stdin.read()
    for number in range(150):
        name = b"memo/%s/%d" % (sys.argv[1].encode(), number)
        store.refs.set(name, Ref([store.blobs.put(name * 100)]))
"""


def test_two_pid_namespaces_share_a_cache(world):
    """Both have the same PID, which LMDB's own locks can't tell apart."""
    need_overlay()
    contained = ("unshare", "-Urpf", "--mount-proc")
    writers = [world.start(*contained, sys.executable, "-c", WRITER, n, stdin=-1) for n in "ab"]
    assert [writer.stdout.readline() for writer in writers] == [b"1\n", b"1\n"]
    for writer in writers:
        writer.stdin.close()
        writer.stdin = None
    finish(writers)
    assert world.json("fsck")["checked"]["refs"] == 300

    world.write({"a/input": "text", "b/input": "text"})
    run = shlex.join([world.program, "run", "--", "sh", "-c", BUILD, "built"])
    script = f"exec 2>&1; {run} && rm out && {run}"
    for output in finish([world.start(*contained, "sh", "-c", script, cwd=n) for n in "ab"]):
        assert re.fullmatch(rb"built\nsnapcache: (hit|miss).*\nbuilt\nsnapcache: hit.*\n", output)
    assert (world.read("a/out"), world.read("b/out")) == ("texttext", "texttext")
    assert problems_in(world) == []


def test_a_child_does_not_inherit_an_open_store(store):
    inherited = subprocess.check_output(["ls", "-l", "/proc/self/fd"], close_fds=False)
    assert store.root not in inherited
